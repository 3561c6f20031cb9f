"""The fractional circuit: its simulator, and finding and fitting pulses."""
