"""Where samples come from: a board, a log file or a virtual cell."""
