"""The mismatches that `cudakit doctor` reports, each with its remedy."""

from pathfinder.made_up_machine import version_function

SURVEY = "from cudakit.pathfinder._survey import survey"


def findings(machine, driver, **variables):
    return machine.ask(
        f"[tuple(vars(f).values()) for f in survey({driver}).findings]", first=SURVEY, **variables
    )


def test_a_matching_set_has_no_findings_and_lists_versions(machine):
    machine.wheels_12()
    machine.files("site/nvidia/cudnn/lib/libcudnn.so.9", "site/nvidia_cudnn_cu12-9.1.0.70.dist-info/METADATA")
    machine.files("conda/lib/libnccl.so.2.21.5")
    (machine.root / "conda/lib/libnccl.so.2").symlink_to("libnccl.so.2.21.5")
    assert findings(machine, (12, 6)) == []
    expression = "{p.name: (p.version, p.origin) for p in survey(None).libraries if p.path}"
    assert machine.ask(expression, first=SURVEY, CONDA_PREFIX="conda") == {
        "nvrtc": ("12.4", "site-packages"),
        "nvJitLink": ("12.4", "site-packages"),
        "cudnn": ("9.1.0.70", "site-packages"),
        "nccl": ("2.21.5", "conda"),
    }


def test_a_toolkit_too_new_for_the_driver_is_an_error(machine):
    machine.wheels_13()
    ((severity, problem, remedy),) = findings(machine, (12, 8))
    assert (severity, remedy.endswith("pip install nvidia-cuda-nvrtc-cu12")) == ("error", True)
    assert "NVRTC is 13.0 and the driver is for CUDA 12.8" in problem


def test_a_newer_minor_version_only_limits_ptx(machine):
    machine.wheels_13(version="13.5")
    ((severity, problem, remedy),) = findings(machine, (13, 0))
    assert (severity, "PTX" in problem, remedy.endswith("nvidia-cuda-nvrtc~=13.0.0")) == ("note", True, True)


def test_an_old_linker_and_other_headers_are_reported(machine):
    machine.wheels_13(version="13.2")
    machine.library("site/nvidia/cu13/lib/libnvJitLink.so.13", version_function("nvJitLinkVersion", "13.0"))
    machine.files("site/nvidia/cu13/include/cuda_runtime_api.h", text="#define CUDART_VERSION  13010\r\n")
    linker, headers = findings(machine, (13, 2))
    assert "nvJitLink 13.0" in linker[1] and '"nvidia-nvjitlink>=13.2,<14"' in linker[2]
    assert "CUDA 13.1" in headers[1] and "nvidia-cuda-runtime~=13.2.0" in headers[2]


def test_everything_below_its_floor_is_reported(machine):
    machine.wheels_12(version="12.1")
    driver, nvrtc, linker = findings(machine, (12, 2))
    assert driver == (
        "error",
        "cudakit needs a driver for CUDA 12.4 or later, and this one is 12.2.",
        "Update NVIDIA's display driver.",
    )
    assert '"nvidia-cuda-nvrtc-cu12>=12.4,<13"' in nvrtc[2] and linker[0] == "warning"


def test_a_damaged_library_is_to_be_installed_again(machine):
    machine.wheels_13()
    machine.files("site/nvidia/cu13/lib/libnvrtc.so.13", text="half a download")
    ((severity, problem, remedy),) = findings(machine, None)
    assert (severity, remedy) == ("error", "pip install --force-reinstall nvidia-cuda-nvrtc")
    assert "does not load" in problem


def test_an_empty_machine_gets_a_command_for_each_part(machine):
    wheels = ["nvjitlink", "cuda-nvrtc", "cuda-runtime", "cuda-crt", "cuda-cccl"]
    assert [remedy for *_, remedy in findings(machine, None)] == [f"pip install nvidia-{w}" for w in wheels]
