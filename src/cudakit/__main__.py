"""`python -m cudakit`, which is the `cudakit` command."""

from cudakit.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
