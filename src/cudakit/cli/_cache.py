"""Show or clear the cache of compiled code."""

import argparse


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=("show", "clear"), default="show")


def run(arguments: argparse.Namespace) -> int:
    from cudakit.core._compiler.caching import lookup, sources

    cache = lookup.default_cache()
    files = cache._files()
    size = f"{sum(file.size for file in files) / 2**20:,.1f} MiB"
    if arguments.action == "clear":
        cache.clear()
        sources.clear()
        noun = "entry" if len(files) == 1 else "entries"
        print(f"Removed {len(files):,} {noun} ({size}) from {cache._folder}")
    else:
        print(f"Folder:  {cache._folder}")
        print(f"Entries: {len(files):,}")
        print(f"Size:    {size} of {lookup.DEFAULT_CAP // 2**20:,} MiB")
        print(f"State:   {'on' if lookup.is_enabled() else 'off (CUDAKIT_CACHE=0)'}")
    return 0
