"""`python -m cudakit`, which is the `cudakit` command."""

from cudakit.cli import main

raise SystemExit(main())
