"""The workbench behind `cellpulse train table` and `cellpulse predict`."""
