"""Reads what CUDA C++ declares. Types come from the compiler; names, templates and places come from here."""
