"""Reads NVIDIA's headers and writes the tables, stubs and C declarations that cudakit is built from."""
