"""What every command needs: errors, threads, cached stages and Slurm."""

VERSION = "0.1.0"
USER_AGENT = {"User-Agent": f"pyparaling/{VERSION}"}  # some servers refuse that of urllib
