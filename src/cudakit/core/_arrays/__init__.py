"""The arrays of every library: how they are read, viewed and copied."""
