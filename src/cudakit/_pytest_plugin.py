"""The pytest plugin. Without `--cudakit` it changes nothing, and imports no more of cudakit."""

from __future__ import annotations

import os
import subprocess
import sys
import warnings
from collections.abc import Generator

import pytest

_DEVICE = pytest.StashKey[str]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("cudakit").addoption(
        "--cudakit",
        choices=("cpu", "gpu", "auto"),
        help="run kernels on the checked CPU device, on the GPU, or on the GPU if there is one",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Chooses the device before a conftest.py can start CUDA."""
    device = getattr(early_config.known_args_namespace, "cudakit", None)
    if device is None:
        return
    if device != "cpu":
        problem = _why_no_gpu()
        if problem and device == "gpu":
            raise pytest.UsageError(f"--cudakit=gpu found no GPU: {problem}")
        device = "cpu" if problem else "gpu"
    early_config.stash[_DEVICE] = device
    patch = pytest.MonkeyPatch()
    early_config.add_cleanup(patch.undo)
    patch.setenv("CUDAKIT_DEVICE", device)
    if device == "cpu":
        patch.setenv("CUDAKIT_CHECK", "1")
        if "CUDAKIT_CPU_NVRTC" not in os.environ:
            patch.setenv("CUDAKIT_CPU_NVRTC", str(int(_has_nvrtc())))


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "needs_gpu: skipped when --cudakit has chosen the CPU device")
    if _DEVICE in config.stash:
        config.addinivalue_line("filterwarnings", "error::cudakit.KernelArgumentWarning")
        config.pluginmanager.register(_Session(config.stash[_DEVICE]))


@pytest.fixture(scope="session")
def cudakit_device() -> str:
    """Where kernels run, as torch names it: "cpu" or "cuda"."""
    from cudakit import cpu

    return "cpu" if cpu.is_selected() else "cuda"


class _Session:
    """The hooks that run only when the plugin is asked for."""

    def __init__(self, device: str) -> None:
        self.device = device
        self.is_context_lost = False

    def pytest_report_header(self) -> str:
        from cudakit.cpu import _checks

        if self.device == "gpu":
            return "cudakit: on the GPU"
        also = "also" if _checks.is_nvrtc_asked_for() else "not"
        return f"cudakit: on the checked CPU device; kernels are {also} compiled with NVRTC"

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        for item in items:
            if self.device == "cpu" and item.get_closest_marker("needs_gpu"):
                item.add_marker(pytest.mark.skip(reason="needs a GPU, and this is the CPU device"))

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        __tracebackhide__ = True
        try:
            yield
        finally:
            self._finish_work(item.session)

    pytest_runtest_setup = pytest_runtest_teardown = pytest_runtest_call

    def _finish_work(self, session: pytest.Session) -> None:
        """Raises the first fault of any device, and passes on the checker's warnings."""
        __tracebackhide__ = True
        from cudakit.core import CUDAWarning
        from cudakit.cpu import _checks

        faults = [] if self.is_context_lost else _sync_devices()
        if faults and _sync_devices():
            self.is_context_lost = True
            session.shouldfail = "a kernel's fault left the GPU's context unusable, so no later test can run"
        for message in _checks.take_warnings() if self.device == "cpu" else ():
            warnings.warn(message, CUDAWarning, stacklevel=1)
        if faults:
            raise faults[0].with_traceback(None)


def _sync_devices() -> list[Exception]:
    """Synchronizes each device that any library has started, without starting others. Returns the errors."""
    from cudakit.bindings import driver
    from cudakit.core import CUDAError, Device

    faults: list[Exception] = []
    status, count = driver.cuDeviceGetCount()
    for ordinal in range(0 if status else count):
        status, _, is_active = driver.cuDevicePrimaryCtxGetState(ordinal)
        try:
            if status or is_active:
                Device(ordinal).sync()
        except CUDAError as error:
            faults.append(error)
    return faults


def _why_no_gpu() -> str:
    """Returns why no GPU can be used, or "" if one can.

    This runs in a child process, because a conftest.py may still fork or choose the visible devices.
    """
    done = subprocess.run(
        [sys.executable, "-c", "import cudakit.core; cudakit.core.Device(0)"],
        env=os.environ | {"CUDAKIT_DEVICE": "gpu"},
        capture_output=True,
        text=True,
        errors="replace",
    )
    return (done.stderr.strip() or "the driver crashed").splitlines()[-1] if done.returncode else ""


def _has_nvrtc() -> bool:
    from cudakit.pathfinder import DynamicLibNotFoundError, ToolkitError, locate_nvidia_dynamic_lib

    try:
        locate_nvidia_dynamic_lib("nvrtc")
    except ToolkitError as error:
        raise pytest.UsageError(str(error)) from None
    except DynamicLibNotFoundError:
        return False
    return True
