"""The cache folder, and how files are created in it."""

import os


def cache_folder() -> str:
    """Returns `CUDAKIT_CACHE_DIR`, or cudakit's folder in the user's cache."""
    if folder := os.environ.get("CUDAKIT_CACHE_DIR"):
        return os.path.abspath(os.path.expanduser(folder))
    import platformdirs

    return platformdirs.user_cache_dir("cudakit", appauthor=False)


def bundled_headers_folder() -> str:
    return os.path.join(cache_folder(), "bundled-headers")


def make_private(folder: str) -> None:
    """Makes a folder and its missing parents, which only their owner can write, whatever the umask."""
    if not os.path.isdir(folder):
        if (parent := os.path.dirname(folder)) != folder:
            make_private(parent)
        os.makedirs(folder, 0o755, exist_ok=True)


def open_private(path: str, flags: int) -> int:
    """An opener for `open`, whose new files only their owner can write."""
    return os.open(path, flags, 0o644)
