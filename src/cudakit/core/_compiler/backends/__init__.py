"""The compilers and linkers behind Program and Linker, each in its own module."""
