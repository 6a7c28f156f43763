"""Devices, contexts, streams and events."""
