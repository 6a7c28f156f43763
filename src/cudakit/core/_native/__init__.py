"""What all of core stands on: calls into the driver, its errors, and ownership of its handles."""
