"""One row of features for each cycle: for `cellpulse cycles`, and for `edge-daemon --model`."""
