"""From a trained model to a bundle that the plain install runs."""

from cellpulse_export.forest import pack_forest

__all__ = ["pack_forest"]
