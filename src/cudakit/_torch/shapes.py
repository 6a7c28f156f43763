"""A launch's shape as plain values, which may be symbolic: how it was prepared, and with what."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from cudakit._kernels.prepared import PreparedLaunch
from cudakit.core._launch.config import LaunchConfig

Shape = tuple[str, tuple[Any, ...]]

# Each takes a kernel, a stream and the shape's values.
PREPARERS: dict[str, Callable[..., PreparedLaunch]] = {
    "grid": lambda kernel, stream, grid, block, shmem_size: kernel[grid, block, stream, shmem_size],
    "over": lambda kernel, stream, x, y, z, block, shmem_size: kernel.over(
        x, y, z, block=block, stream=stream, shmem_size=shmem_size
    ),
    "config": lambda kernel, stream, *fields: kernel[LaunchConfig(*fields), stream],
}


def shape_of(config: LaunchConfig) -> Shape:
    options = (
        config.is_cooperative,
        config.programmatic_stream_serialization,
        config.cluster_scheduling_policy_preference,
        config.priority,
    )
    if config.cluster is None and not any(options):
        return "grid", (config.grid, config.block, config.shmem_size)
    return "config", (config.grid, config.cluster, config.block, config.shmem_size, *options)


def shape_of_prepared(launch: PreparedLaunch) -> Shape:
    if launch._is_empty:
        return "grid", (0, 1, 0)
    if launch._threads is not None:
        return "over", (*launch._threads, None, launch._config.shmem_size)
    return shape_of(launch._config)
