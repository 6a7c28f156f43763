"""Buffers, the resources that allocate them, and their sharing between processes."""
