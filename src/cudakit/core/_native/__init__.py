"""Compiled code that all of core stands on: calls into the driver, and ownership of its handles."""
