"""Show or clear the cache of compiled code and tuning results."""

import argparse


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=("show", "clear"), default="show")
    parser.add_argument("--tuned", action="store_true", help="only the tuning results")


def run(arguments: argparse.Namespace) -> int:
    if not arguments.tuned:
        _compiled_code(arguments.action)
    _tuning_results(arguments.action)
    return 0


def _compiled_code(action: str) -> None:
    from cudakit.core._compiler.caching import lookup, sources

    cache = lookup.default_cache()
    files = cache._files()
    size = f"{sum(file.size for file in files) / 2**20:,.1f} MiB"
    if action == "clear":
        cache.clear()
        sources.clear()
        noun = "entry" if len(files) == 1 else "entries"
        print(f"Removed {len(files):,} {noun} ({size}) from {cache._folder}")
    else:
        print(f"Folder:  {cache._folder}")
        print(f"Entries: {len(files):,}")
        print(f"Size:    {size} of {lookup.DEFAULT_CAP // 2**20:,} MiB")
        print(f"State:   {'on' if lookup.is_enabled() else 'off (CUDAKIT_CACHE=0)'}")


def _tuning_results(action: str) -> None:
    from cudakit._tuning import store, units

    if action == "clear":
        count = store.clear()
        print(f"Removed {count:,} tuning result{'s' * (count != 1)} from {store.folder()}")
        return
    records = store.records()
    print(f"Tuned:   {len(records):,} in {store.folder()}")
    for record in records:
        key, (choices, time, _, _) = record.key, record.rows[record.best]
        print(f"  {key.function}({key.arguments}) on {key.device}")
        print(f"    {choices}: {units.duration(time or 0)}, the best of {len(record.rows):,}")
