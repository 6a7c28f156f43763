"""Keeps compiled code, so that a compile whose inputs have not changed need not run."""
