"""Arrays in the layout of the texture units, and the objects through which kernels read and write them."""
