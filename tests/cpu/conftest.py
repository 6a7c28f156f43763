import shutil

import pytest


@pytest.fixture(params=["g++", "clang++"])
def each_compiler(request, monkeypatch):
    if not shutil.which(request.param):
        pytest.skip(f"{request.param} is not installed")
    monkeypatch.setenv("CUDAKIT_CXX", request.param)
