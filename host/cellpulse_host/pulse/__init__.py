"""Training the CNN-GRU that proposes a circuit for a pulse."""
