"""Moves the GPU state of a running process into its host memory, and back. Linux only."""

from __future__ import annotations

import uuid
from collections.abc import Mapping
from typing import Any, Literal

from cudakit.bindings import driver
from cudakit.pathfinder._floors import require

from ._native.driver import call, driver_version
from ._native.errors import CUDAError

__all__ = ["Process"]

ProcessStateType = Literal["running", "locked", "checkpointed", "failed", "checkpointing", "restoring"]

_NEEDED_STATES = {"Lock": "running", "Checkpoint": "locked", "Restore": "checkpointed", "Unlock": "locked"}
_NO_SUCH_PROCESS = "The process must be alive, have initialised CUDA, and be one that this user may control."
_REASONS = {
    "CUDA_ERROR_INVALID_VALUE": _NO_SUCH_PROCESS,
    "CUDA_ERROR_NOT_INITIALIZED": _NO_SUCH_PROCESS,
    "CUDA_ERROR_OPERATING_SYSTEM": _NO_SUCH_PROCESS,
    "CUDA_ERROR_NOT_READY": "Its work did not finish within the timeout, so it is still running.",
    "CUDA_ERROR_NOT_SUPPORTED": "Not every machine can do this, nor a process with managed or shared device memory.",
}


class CheckpointError(CUDAError, RuntimeError):
    """The driver refuses a step. The reference raises either of the bases."""


class Process:
    """A process that uses CUDA. The steps, in order, are `lock`, `checkpoint`, `restore` and `unlock`.

    Each raises CUDAError, with the reason, if the driver refuses, and VersionError if it is older than CUDA 12.8.
    """

    def __init__(self, pid: int) -> None:
        if isinstance(pid, bool) or not isinstance(pid, int):
            raise TypeError(f"pid must be an int, not {type(pid).__name__}")
        if pid < 1:
            raise ValueError(f"pid must be positive, not {pid}")
        self._pid = pid

    @property
    def pid(self) -> int:
        """Its process id."""
        return self._pid

    @property
    def state(self) -> ProcessStateType:
        """The step that it has reached."""
        state: ProcessStateType = self._call("GetState").name.removeprefix("CU_PROCESS_STATE_").lower()
        return state

    @property
    def restore_thread_id(self) -> int:
        """The id of the thread in it that must be running for a restore."""
        return int(self._call("GetRestoreThreadId"))

    def lock(self, timeout_ms: int = 0) -> None:
        """Blocks its later CUDA calls and waits for its work, for up to `timeout_ms`; 0 is no limit."""
        if timeout_ms < 0:
            raise ValueError(f"timeout_ms cannot be negative, and is {timeout_ms}")
        arguments = driver.CUcheckpointLockArgs()
        arguments.timeoutMs = timeout_ms
        self._call("Lock", arguments)

    def checkpoint(self) -> None:
        """Moves the device memory of the locked process to its host memory, and frees the GPU."""
        self._call("Checkpoint", None)

    def restore(self, gpu_mapping: Mapping[Any, Any] | None = None) -> None:
        """Moves its memory back, and leaves it locked.

        Args:
            gpu_mapping: For every GPU of the machine, visible or not, the one to move to. Each is a `CUuuid`, or
                text such as `Device.uuid`.
        """
        arguments = None
        if gpu_mapping is not None and not isinstance(gpu_mapping, Mapping):
            raise TypeError(f"gpu_mapping must be a mapping of UUIDs, not {type(gpu_mapping).__name__}")
        if gpu_mapping:
            arguments = driver.CUcheckpointRestoreArgs()
            arguments.gpuPairs = [_pair(old, new) for old, new in gpu_mapping.items()]
            arguments.gpuPairsCount = len(gpu_mapping)
            require("restoring a process on other GPUs", driver_version())
        self._call("Restore", arguments)

    def unlock(self) -> None:
        """Lets the locked process call CUDA again."""
        self._call("Unlock", None)

    def _call(self, step: str, *arguments: object) -> Any:
        require("checkpointing a process", driver_version())
        try:
            return call(f"cuCheckpointProcess{step}", self._pid, *arguments)
        except CUDAError as error:
            status = driver.CUresult(error.status or 0).name
            reason = _REASONS.get(status, "")
            if status == "CUDA_ERROR_ILLEGAL_STATE" and step in _NEEDED_STATES:
                reason = f"It must be {_NEEDED_STATES[step]}, and is {self.state}."
            message = f"Process {self._pid}: {error}. {reason}".rstrip()
            raise CheckpointError(message, error.status, error.call) from None

    def __repr__(self) -> str:
        return f"<Process {self._pid}>"


def _pair(old: object, new: object) -> driver.CUcheckpointGpuPair:
    pair = driver.CUcheckpointGpuPair()
    pair.oldUuid, pair.newUuid = _as_uuid(old), _as_uuid(new)
    return pair


def _as_uuid(given: object) -> driver.CUuuid:
    if isinstance(given, driver.CUuuid):
        return given
    if not isinstance(given, str):
        raise TypeError(f"a GPU's UUID must be a CUuuid or a str, not {type(given).__name__}")
    struct = driver.CUuuid()
    try:
        struct.bytes = uuid.UUID(given.removeprefix("GPU-")).bytes
    except ValueError:
        raise ValueError(f"{given!r} is not a UUID") from None
    return struct
