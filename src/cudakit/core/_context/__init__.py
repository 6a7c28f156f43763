"""Contexts, and the facts of a device, by its ordinal."""
