"""Running a model that `cellpulse train table` made. Training imports the same code."""
