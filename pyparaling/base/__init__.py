"""What every other package shares: errors, audio, tables, arks, output folders and jobs."""
