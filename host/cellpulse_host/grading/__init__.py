"""Sorting used cells: testing them, keeping a ledger, and choosing cells for a pack."""
