"""The cellpulse board: talking to it, its settings, and asking for its load."""
