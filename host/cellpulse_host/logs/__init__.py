"""Whole logs: their totals, their cycles, and writing them as Battery Data Format."""
