"""`driver` and `runtime` with the names and signatures of cuda-bindings 12.9, which the drop-in serves."""
