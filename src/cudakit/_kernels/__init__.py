"""Kernels from source: reading it, and choosing an instance, a stream and a device."""
