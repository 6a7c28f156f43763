"""Graphs: work that is described once, and launched many times at the cost of one call."""
