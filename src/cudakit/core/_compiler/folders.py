"""Where cudakit keeps what it can make again."""

import os


def cache_folder() -> str:
    """Returns `CUDAKIT_CACHE_DIR`, or cudakit's folder in the user's cache."""
    if folder := os.environ.get("CUDAKIT_CACHE_DIR"):
        return os.path.abspath(os.path.expanduser(folder))
    import platformdirs

    return platformdirs.user_cache_dir("cudakit", appauthor=False)


def bundled_headers_folder() -> str:
    return os.path.join(cache_folder(), "bundled-headers")
