"""Getting a board ready: its image, its settings, its calibration and its check-up."""
