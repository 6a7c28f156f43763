"""The compilers and linkers behind Program and Linker, one a module."""
