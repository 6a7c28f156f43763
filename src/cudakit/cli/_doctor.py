"""Check the driver, the GPUs and NVIDIA's libraries, and run a kernel."""

import argparse
import contextlib
import json
import platform
import warnings
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field

import cudakit
from cudakit import cpu, pathfinder
from cudakit.core._native.platform import IS_WINDOWS
from cudakit.pathfinder._floors import Version, as_version, dotted
from cudakit.pathfinder._survey import Finding, Part, survey

SOURCE = """
extern "C" __global__ void squares(int* out) { out[threadIdx.x] = threadIdx.x * threadIdx.x; }
"""
THREADS = 64
OLDEST_COMMON_ARCH = "sm_75"  # Every supported NVRTC compiles for it.
WITHOUT_A_DRIVER = (
    "Install NVIDIA's display driver or, to run kernels with no GPU, "
    f"set CUDAKIT_DEVICE=cpu{' under WSL' * IS_WINDOWS}."
)


@dataclass
class Gpu:
    name: str
    arch: str
    memory_bytes: int


@dataclass
class Report:
    """All that the command prints. With `--json` these are the keys."""

    format: int = 1
    cudakit: str = ""
    python: str = ""
    toolkit: int | None = None
    driver: Part = field(default_factory=lambda: Part("driver"))
    devices: list[Gpu] = field(default_factory=list)
    libraries: list[Part] = field(default_factory=list)
    headers: list[Part] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    compiled: bool = False
    launched: bool = False


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the report as JSON")


def run(arguments: argparse.Namespace) -> int:
    with warnings.catch_warnings(record=True) as caught:
        report = _examine()
    report.findings += (Finding("warning", str(warning.message)) for warning in caught)
    if arguments.json:
        print(json.dumps(asdict(report), indent=2))
    else:
        _show(report)
    return 0 if report.launched else 1


def _examine() -> Report:
    report = Report(cudakit=cudakit.__version__, python=platform.python_version())
    version = _find_driver(report)
    # The CPU device does not run NVRTC's code, so their versions need not agree.
    installed = survey(None if cpu.is_selected() else version)
    report.toolkit = installed.toolkit
    report.libraries, report.headers = installed.libraries, installed.headers
    report.findings += installed.findings
    if version:
        with _step(report, "No device can be used"):
            _list_devices(report)
    if cpu.is_selected() or any(part.name == "nvrtc" and part.path for part in report.libraries):
        with _step(report, "A kernel did not launch" if report.devices else "A kernel did not compile"):
            _run_kernel(report)
    for finding in report.findings:
        if report.launched and finding.severity == "error":
            finding.severity = "warning"
    return report


@contextlib.contextmanager
def _step(report: Report, failure: str, remedy: str = "") -> Iterator[None]:
    """Turns any failure into a finding: explaining a broken set-up is this command's job."""
    try:
        yield
    except Exception as error:
        report.findings.append(Finding("error", f"{failure}: {error}", remedy))


def _find_driver(report: Report) -> Version | None:
    remedy = "" if cpu.is_selected() else WITHOUT_A_DRIVER
    with _step(report, "The driver does not load", remedy):
        from cudakit.bindings import driver

        if cpu.is_selected():
            report.driver = Part("driver", None, cpu.driver_path(), "CUDAKIT_DEVICE")
        else:
            loaded = pathfinder.load_nvidia_dynamic_lib("cuda")
            report.driver = Part("driver", None, loaded.abs_path, loaded.found_via)
        # This needs no initialisation, so it answers even if the driver is too old or sees no GPU.
        status, number = driver.cuDriverGetVersion()
        if status:
            raise RuntimeError(f"{report.driver.path} answers with status {int(status)}")
        version = as_version(number)
        report.driver.version = dotted(version)
        return version
    return None


def _list_devices(report: Report) -> None:
    from cudakit.core import Device
    from cudakit.core._native import cu

    for device in Device.get_all_devices():
        memory_bytes = cu.cuDeviceTotalMem(device.device_id)
        report.devices.append(Gpu(device.name, f"sm_{device.arch}", memory_bytes))


def _run_kernel(report: Report) -> None:
    from cudakit.core import Device, LaunchConfig, Program, ProgramOptions, launch

    arch = report.devices[0].arch if report.devices else OLDEST_COMMON_ARCH
    # A cached result would hide a broken compiler.
    code = Program(SOURCE, "c++", ProgramOptions(arch=arch, no_cache=True)).compile("cubin")
    report.compiled = True
    if not report.devices:
        return
    with Device(0) as device:
        out = cudakit.zeros(THREADS, "int32")
        launch(device.default_stream, LaunchConfig(grid=1, block=THREADS), code.get_kernel("squares"), out)
        device.sync()
        if (squares := out.to_numpy().tolist()) != [n * n for n in range(THREADS)]:
            raise RuntimeError(f"it gave the wrong numbers, starting {squares[:4]}")
    report.launched = True


def _show(report: Report) -> None:
    from rich.console import Console
    from rich.text import Text

    # Paths and commands are for copying, so they are never wrapped or read as markup.
    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    toolkit = f"CUDA {report.toolkit}" if report.toolkit else "no CUDA toolkit"
    console.print(f"cudakit {report.cudakit}, Python {report.python}, {toolkit}")
    devices = [f"{gpu.name}, {gpu.arch}, {gpu.memory_bytes / 2**30:.1f} GiB" for gpu in report.devices]
    sections = {
        "Devices": devices or ["none"],
        "Libraries": [_row(part) for part in (report.driver, *report.libraries)],
        "Headers for kernels": [_row(part) for part in report.headers],
    }
    for title, rows in sections.items():
        if rows:
            console.print(f"\n{title}", style="bold")
            console.print("\n".join(f"  {row}" for row in rows))
    for finding in report.findings:
        colour = {"error": "red", "warning": "yellow", "note": "cyan"}[finding.severity]
        console.print(Text.assemble("\n", (f"{finding.severity}: ", colour), finding.problem))
        if finding.remedy:
            console.print(f"  {finding.remedy}")
    if report.launched:
        console.print(f"\nA kernel compiled and ran correctly on {report.devices[0].name}.", style="green")
    else:
        console.print(f"\nKernels {'compile, but ' * report.compiled}cannot run.", style="red")


def _row(part: Part) -> str:
    where = f"{part.path} ({part.origin})" if part.path else "not found"
    return f"{part.name:<13}{part.version or '':<12} {where}"
