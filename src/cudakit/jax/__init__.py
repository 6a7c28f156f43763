"""Kernels as JAX operations. Importing it imports JAX."""

from cudakit.jax._call import call

__all__ = ["call"]
