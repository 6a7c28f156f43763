"""Kernels as people write them. Each runs on both devices, and on the CPU device once more with checking."""

import os

import numpy as np
import pytest

MODES = ["unchecked", "checked"] if os.environ.get("CUDAKIT_DEVICE") == "cpu" else ["unchecked"]


@pytest.fixture(autouse=True, params=MODES)
def checking(request, monkeypatch, device):
    monkeypatch.setenv("CUDAKIT_CHECK", str(int(request.param == "checked")))


@pytest.fixture
def random():
    return np.random.default_rng(7)
