"""Searching for settings, and spreading work over cores or a cluster."""
