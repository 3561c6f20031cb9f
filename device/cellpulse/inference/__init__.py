"""Trained models at run time: bundles, the forest kernel and the network runtime."""
