import pytest


@pytest.fixture(autouse=True)
def cache_dir(tmp_path_factory, monkeypatch):
    """Gives each test an empty default cache."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("CUDAKIT_CACHE_DIR", str(folder))
    monkeypatch.delenv("CUDAKIT_CACHE", raising=False)
    return folder


@pytest.fixture
def compiles(monkeypatch):
    """Lists the C++ compiles that really run."""
    from cudakit.core._compiler.backends.host import Host
    from cudakit.core._compiler.backends.nvrtc import Nvrtc

    jobs = []
    for backend in Host, Nvrtc:

        def counted(self, job, *, trace_includes, real=backend.compile):
            jobs.append(job)
            return real(self, job, trace_includes=trace_includes)

        monkeypatch.setattr(backend, "compile", counted)
    return jobs


@pytest.fixture
def driver_linker(monkeypatch):
    """Makes it seem that nvJitLink is not installed."""
    from cudakit.bindings import nvjitlink
    from cudakit.core._compiler.backends import linkers
    from cudakit.pathfinder import DynamicLibNotFoundError

    def absent():
        raise DynamicLibNotFoundError("nvJitLink")

    monkeypatch.setattr(nvjitlink, "version", absent)
    linkers.chosen.cache_clear()
    yield
    linkers.chosen.cache_clear()
