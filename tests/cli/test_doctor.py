"""`cudakit doctor` on working, mismatched and empty machines."""

import json

import pytest

DOCTOR = """
import sys
from cudakit.cli import main
{first}
sys.argv = ["cudakit", "doctor", *{arguments!r}]
sys.exit(main())
"""
NOTHING_INSTALLED = """
from cudakit.pathfinder import _installs, _platform, _toolkit
def refuse(path):
    raise OSError(path)
_toolkit.installs = lambda package: iter(())
_platform.host.loader_folders = list
_platform.host.open = refuse
"""


@pytest.fixture
def doctor(run_python):
    def run(*arguments, first="", **variables):
        done = run_python(DOCTOR.format(first=first, arguments=arguments), check=False, **variables)
        assert done.stderr == ""
        return done.returncode, json.loads(done.stdout) if "--json" in arguments else done.stdout

    return run


def test_a_working_machine_runs_a_kernel(doctor, device):
    status, report = doctor("--json")
    assert (status, report["compiled"], report["launched"]) == (0, True, True), report["findings"]
    assert report["devices"][0]["name"] == device.name
    assert report["devices"][0]["arch"] == f"sm_{device.arch}"


def test_the_text_names_each_library_with_its_version_and_path(doctor):
    from cudakit.bindings import nvrtc
    from cudakit.pathfinder import locate_nvidia_dynamic_lib

    status, text = doctor(CUDAKIT_DEVICE="cpu")
    (line,) = (line for line in text.splitlines() if line.startswith("  nvrtc "))
    _, major, minor = nvrtc.nvrtcVersion()
    assert f" {major}.{minor}" in line and locate_nvidia_dynamic_lib("nvrtc").abs_path in line
    assert (status, "ran correctly" in text) == (0, True)


def test_an_empty_machine_gets_remedies_and_no_traceback(doctor):
    status, text = doctor(first=NOTHING_INSTALLED, CUDAKIT_DEVICE=None, CUDAKIT_TOOLKIT=None)
    assert status == 1
    for expected in (
        "display driver",
        "CUDAKIT_DEVICE=cpu",
        "pip install nvidia-cuda-nvrtc",
        "Kernels cannot run",
    ):
        assert expected in text


def test_the_cpu_device_needs_nothing_of_nvidias(doctor):
    status, report = doctor("--json", first=NOTHING_INSTALLED, CUDAKIT_DEVICE="cpu", CUDAKIT_TOOLKIT=None)
    assert (status, {finding["severity"] for finding in report["findings"]}) == (0, {"warning"})


def test_without_a_device_the_compiler_is_still_tried(doctor):
    status, report = doctor("--json", CUDAKIT_DEVICE=None, CUDA_VISIBLE_DEVICES="")
    assert (status, report["devices"], report["compiled"], report["launched"]) == (1, [], True, False)


def test_too_old_a_driver_is_named(doctor):
    status, report = doctor("--json", CUDAKIT_DEVICE="cpu", CUDAKIT_CPU_DRIVER_VERSION=12020)
    assert (status, report["driver"]["version"]) == (1, "12.2")
    assert any("12.4 or later" in finding["problem"] for finding in report["findings"])


def test_a_wrong_override_is_shown_as_typed(doctor):
    status, text = doctor(CUDAKIT_DEVICE=None, CUDAKIT_TOOLKIT="[/bold] :smile:")
    assert (status, "CUDAKIT_TOOLKIT is '[/bold] :smile:'" in text) == (1, True)
