"""Streams and events, and how work on them is ordered, waited for and kept alive."""
