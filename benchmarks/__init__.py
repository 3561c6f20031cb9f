"""Benchmarks, and the reference implementations that tests share with them."""
