"""`Device`, a facade that makes the objects of the layers below."""
