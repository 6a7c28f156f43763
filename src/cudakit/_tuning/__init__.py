"""Timing and tuning: `cudakit.bench` and `cudakit.tune`."""
