import numpy as np
import pytest
from tuning_scene import N

import cudakit
from cudakit._tuning import search, store


@pytest.fixture(autouse=True)
def brief_and_forgetful(monkeypatch):
    monkeypatch.setattr(search, "_ROUNDS", search._ROUNDS[:2])
    store.clear()


@pytest.fixture
def x(device):
    return cudakit.to_device(np.arange(N, dtype="float32"))


@pytest.fixture
def y(device):
    return cudakit.to_device(np.ones(N, "float32"))
