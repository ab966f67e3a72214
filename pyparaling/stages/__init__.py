"""What the commands do. A stage reads its inputs, calls the packages below, and writes a cached output folder."""
