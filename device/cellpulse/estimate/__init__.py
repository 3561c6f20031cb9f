"""From samples to readings: charge, capacity and health."""
