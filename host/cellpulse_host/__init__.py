"""The `cellpulse` command, and all that trains."""
