"""Training the forest that tells capacity from a partial discharge."""
