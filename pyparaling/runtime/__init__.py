"""What every command needs: errors, threads, cached stages and Slurm."""

VERSION = "0.1.0"
