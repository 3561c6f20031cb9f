"""Pulses on the host: training the network that proposes a circuit, and showing fits."""
