"""What is kept of a cell between runs: its database, and recordings of its samples."""
