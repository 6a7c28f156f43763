import pickle

import cuda.core
import numpy as np
import pytest

from cudakit.core import CUDAError, LaunchConfig


@pytest.mark.parametrize(
    "fields",
    [
        {"grid": 4, "block": (16, 16)},
        {"grid": (1, 2, 3), "block": 1, "shmem_size": 64, "programmatic_stream_serialization": True},
        {"grid": (), "block": 1024},
    ],
)
def test_it_reads_back_as_the_references_does(fields):
    assert repr(LaunchConfig(**fields)) == repr(cuda.core.LaunchConfig(**fields))


def test_numpy_integers_and_lists_are_extents():
    config = LaunchConfig(grid=np.int64(4), block=[16, np.int32(16)], shmem_size=np.uint32(8))
    assert (config.grid, config.block, config.shmem_size) == ((4, 1, 1), (16, 16, 1), 8)
    config = LaunchConfig(grid=np.array([2, 3]), block=np.array(4))
    assert (config.grid, config.block) == ((2, 3, 1), (4, 1, 1))


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"grid": 2**32 + 1}, "grid must be from 1 to 2147483647"),
        ({"grid": 2**70}, "grid must be from 1 to 2147483647"),
        ({"grid": 0}, "grid must be from 1"),
        ({"grid": (1, 65536)}, "grid.y must be from 1 to 65535"),
        ({"grid": 1.0}, "grid must be an integer"),
        ({"grid": None}, "grid must be an integer"),
        ({"grid": (1, 1, 1, 1)}, "grid has at most 3 dimensions"),
        ({"block": 2048}, "block must be from 1 to 1024"),
        ({"block": (64, 32)}, "2048 threads; the limit is 1024"),
        ({"block": (1, 1, 65)}, "block.z must be from 1 to 64"),
        ({"shmem_size": -1}, "shmem_size must be from 0"),
        ({"cluster": 0}, "cluster must be from 1"),
        ({"cluster_scheduling_policy_preference": "FAST"}, "SPREAD"),
    ],
)
def test_a_field_out_of_range_is_named_with_its_limit(fields, words):
    with pytest.raises(ValueError, match=words):
        LaunchConfig(**{"grid": 1, "block": 1, **fields})
    config = LaunchConfig(grid=1, block=1)
    with pytest.raises(ValueError, match=words):
        setattr(config, *next(iter(fields.items())))
    assert config == LaunchConfig(grid=1, block=1)


def test_a_limit_is_also_the_drivers_error_as_in_the_reference():
    with pytest.raises(CUDAError, match="CUDA_ERROR_INVALID_VALUE") as caught:
        LaunchConfig(grid=1, block=1025)
    assert caught.value.status == 1


def test_it_is_a_value():
    config = LaunchConfig(grid=2, cluster=2, block=32, is_cooperative=True)
    twin = pickle.loads(pickle.dumps(config))
    assert twin == config and hash(twin) == hash(config)
    twin.grid = 3
    assert twin != config


def test_a_priority_must_be_the_devices(device):
    assert LaunchConfig(grid=1, block=1, priority=-1).priority == -1
    with pytest.raises(ValueError, match=r"priority=5 is out of range \[-\d+, 0\]"):
        LaunchConfig(grid=1, block=1, priority=5)
