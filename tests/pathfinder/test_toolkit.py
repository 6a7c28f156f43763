"""The one toolkit of a process: how it is chosen and overridden, and what follows from it."""

import shutil

import pytest

EVERYTHING = "load('nvrtc'), load('nvJitLink'), headers()"
WHEELS = {
    12: (
        "site/nvidia/cuda_nvrtc/lib/libnvrtc.so.12",
        "site/nvidia/nvjitlink/lib/libnvJitLink.so.12",
        [f"site/nvidia/{name}/include" for name in ("cuda_runtime", "cuda_nvcc", "cuda_cccl")],
    ),
    13: (
        "site/nvidia/cu13/lib/libnvrtc.so.13",
        "site/nvidia/cu13/lib/libnvJitLink.so.13",
        ["site/nvidia/cu13/include", "site/nvidia/cu13/include", "site/nvidia/cu13/include/cccl"],
    ),
}


@pytest.mark.parametrize(
    ("driver", "override", "major"),
    [
        (None, "", 13),
        (13000, "", 13),
        (12080, "", 12),
        (13000, "12", 12),
        (12080, "13", 13),
        (None, "12 ", 12),
    ],
)
def test_wheels_side_by_side_give_one_major_that_suits_the_driver(machine, driver, override, major):
    machine.wheels_12()
    machine.wheels_13()
    machine.driver(driver)
    assert machine.ask(EVERYTHING, CUDAKIT_TOOLKIT=override) == WHEELS[major]


def test_an_environments_wheels_outrank_a_newer_system_toolkit(machine):
    machine.wheels_12()
    machine.toolkit("usr/local/cuda", "13.0")
    assert machine.ask(EVERYTHING) == WHEELS[12]


def test_an_nvrtc_that_is_already_loaded_decides(machine):
    machine.wheels_12()
    machine.wheels_13()
    assert machine.ask(EVERYTHING, first=f"import ctypes; ctypes.CDLL({WHEELS[12][0]!r})") == WHEELS[12]


def test_an_nvrtc_below_the_floor_gives_way(machine):
    machine.wheels_12(version="12.1")
    assert machine.ask("locate('nvrtc')") == WHEELS[12][0]
    target = machine.toolkit("usr/local/cuda-12.10", "12.10")
    machine.toolkit("usr/local/cuda-12.9", "12.9")
    assert machine.ask("locate('nvrtc')") == f"{target}/lib/libnvrtc.so.12"


def test_the_linker_never_comes_from_another_major(machine):
    machine.wheels_12()
    machine.nvrtc("site/nvidia/cu13/lib", "13.0")
    machine.toolkit("usr/local/cuda", "12.8")
    linker, nvvm, headers = machine.ask("error(load, 'nvJitLink'), error(load, 'nvvm'), headers()")
    assert "libnvJitLink.so.13 was not found" in linker
    assert linker.endswith("pip install nvidia-nvjitlink")
    assert nvvm.endswith("pip install nvidia-nvvm")
    assert headers == [None] * 3


def test_header_sets_that_torch_lacks_come_from_a_toolkit_of_its_major(machine):
    machine.nvrtc("site/nvidia/cu13/lib", "13.0")
    machine.files("site/nvidia/cu13/include/cuda_runtime.h")
    machine.toolkit("old", "12.8")
    target = machine.toolkit("usr/local/cuda", "13.0")
    expected = ["site/nvidia/cu13/include", f"{target}/include", f"{target}/include/cccl"]
    assert machine.ask("headers()", CUDA_HOME="old") == expected


@pytest.mark.parametrize(
    ("folder", "version", "wheels"),
    [
        ("cu13", "13.1", ["runtime~=13.1.0", "crt~=13.1.0", "cccl"]),
        ("cuda_nvrtc", "12.6", ["runtime-cu12~=12.6.0", "nvcc-cu12~=12.6.0", "cccl-cu12"]),
    ],
)
def test_a_missing_header_set_comes_with_the_command_for_nvrtcs_version(machine, folder, version, wheels):
    machine.nvrtc(f"site/nvidia/{folder}/lib", version)
    commands = machine.ask("[found.install_command for found in kernel_header_sets()]")
    assert commands == [f"pip install nvidia-cuda-{wheel}" for wheel in wheels]


def test_what_is_installed_after_a_failure_is_found_without_a_restart(machine):
    machine.wheels_13("later")
    first = "assert error(load, 'nvrtc') and not any(headers()); os.rename('later', 'site')"
    assert machine.ask(EVERYTHING, first=first) == WHEELS[13]


def test_the_override_can_name_a_toolkit_or_a_folder_of_wheels(machine):
    machine.wheels_13("other")
    machine.wheels_12()
    target = machine.toolkit("cuda", "13.1")
    first = "import ctypes; ctypes.CDLL('other/nvidia/cu13/lib/libnvrtc.so.13')"
    nvrtc, headers = machine.ask(
        "load('nvrtc'), headers()", first=first, path=["other"], CUDAKIT_TOOLKIT="cuda/"
    )
    assert (nvrtc, headers[0]) == (f"{target}/lib/libnvrtc.so.13", f"{target}/include")
    assert machine.ask(EVERYTHING, path=["other"], CUDAKIT_TOOLKIT="site") == WHEELS[12]


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("11", "ToolkitError: CUDAKIT_TOOLKIT is 11; it must be 12, 13 or"),
        ("12.4", "ToolkitError: CUDAKIT_TOOLKIT is '12.4', which is neither 12, 13 nor a folder"),
        ("driver", "ToolkitError: CUDAKIT_TOOLKIT is 'driver', which holds no NVRTC"),
        (
            "12",
            "CUDAKIT_TOOLKIT=12 limits the search to CUDA 12.",
        ),
    ],
)
def test_a_wrong_override_is_an_error_and_not_a_fallback(machine, override, expected):
    machine.wheels_13()
    assert expected in machine.ask("error(load, 'nvrtc')", CUDAKIT_TOOLKIT=override)


def test_cuda_path_outranks_cuda_home_with_a_warning(machine):
    first = "import warnings; seen = []; warnings.showwarning = lambda message, *_: seen.append(str(message))"
    root, (warning,) = machine.ask(
        "get_cuda_path_or_home(), seen", first=first, CUDA_PATH="/a", CUDA_HOME="/b"
    )
    assert (root, warning) == ("/a", "CUDA_PATH is /a but CUDA_HOME is /b; using CUDA_PATH")
    assert machine.ask("get_cuda_path_or_home(), seen", first=first, CUDA_PATH="", CUDA_HOME="/b") == (
        "/b",
        [],
    )


def test_tools_archives_and_bitcode_follow_the_toolkit(machine):
    machine.wheels_12()
    machine.wheels_13()
    files = {
        "12": [
            "cuda_nvcc/bin/ptxas",
            "cuda_runtime/lib/libcudadevrt.a",
            "cuda_nvcc/nvvm/libdevice/libdevice.10.bc",
        ],
        "13": ["cu13/bin/ptxas", "cu13/lib/libcudadevrt.a", "cu13/nvvm/libdevice/libdevice.10.bc"],
    }
    machine.files(*(f"site/nvidia/{name}" for names in files.values() for name in names))
    expression = (
        "find_nvidia_binary_utility('ptxas'), find_static_lib('cudadevrt'), find_bitcode_lib('device')"
    )
    for major, names in files.items():
        expected = tuple(f"{machine.root}/site/nvidia/{name}" for name in names)
        assert machine.ask(expression, CUDAKIT_TOOLKIT=major) == expected
    shutil.rmtree(machine.root / "site/nvidia/cu13/nvvm")
    message = machine.ask("error(find_bitcode_lib, 'device')")
    assert message.startswith("BitcodeLibNotFoundError") and message.endswith("pip install nvidia-nvvm")


def test_a_tool_is_found_in_the_shared_folder_if_it_can_be_run(machine):
    machine.files("site/nvidia/cu13/bin/cuobjdump", "site/nvidia/cu13/bin/nvdisasm")
    (machine.root / "site/nvidia/cu13/bin/nvdisasm").chmod(0o644)
    found = machine.ask("find_nvidia_binary_utility('cuobjdump'), find_nvidia_binary_utility('nvdisasm')")
    assert found == (f"{machine.root}/site/nvidia/cu13/bin/cuobjdump", None)


def test_headers_never_come_from_a_toolkit_of_an_unsupported_major(machine):
    machine.nvrtc("site/nvidia/cuda_nvrtc/lib", "12.4")
    machine.include("usr/local/cuda/include", cccl="")
    machine.files("usr/local/cuda/lib64/libcudart.so.11.0", "usr/local/cuda/nvvm/lib64/libnvvm.so.4")
    headers, nvvm = machine.ask("headers(), error(locate, 'nvvm')")
    assert headers == [None] * 3 and nvvm.endswith("pip install nvidia-cuda-nvcc-cu12")


def test_asking_the_driver_its_version_does_not_count_as_a_load_from_elsewhere(machine):
    machine.wheels_13()
    machine.driver(13000)
    assert machine.ask("load('nvrtc'), load_nvidia_dynamic_lib('cuda').found_via")[1] == "system-search"
