"""Measurements of speed and of false wins. Run one with `python -m benchmarks.<name>`."""
