"""Kernels and their checked launches."""
