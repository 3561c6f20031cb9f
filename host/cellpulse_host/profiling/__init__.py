"""Learning a cell type's profile from its logs. Needs only the plain install."""
