"""Windows' names and layouts, on made-up trees. Nothing is loaded."""

import pytest

TOOLKIT = "Programs/NVIDIA GPU Computing Toolkit/CUDA"


def ask(machine, expression, **variables):
    return machine.ask(expression, **{"WINDOWS": "win-amd64", "PROGRAMFILES": "Programs", **variables})


# The paths under site/ are as in NVIDIA's win_amd64 wheels.
@pytest.mark.parametrize(
    "files",
    [
        {
            "nvrtc": "site/nvidia/cu13/bin/x86_64/nvrtc64_130_0.dll",
            "nvJitLink": "site/nvidia/cu13/bin/x86_64/nvJitLink_130_0.dll",
            "nvvm": "site/nvidia/cu13/bin/x86_64/nvvm64_40_0.dll",
            "nvfatbin": "site/nvidia/cu13/bin/x86_64/nvfatbin_130_0.dll",
            "cudart": "site/nvidia/cu13/bin/x86_64/cudart64_13.dll",
            "cupti": "site/nvidia/cu13/bin/x86_64/cupti64_13.dll",
            "curand": "site/nvidia/cu13/bin/x86_64/curand64_10.dll",
            "mathdx": "site/nvidia/cu13/bin/x86_64/mathdx64_0.dll",
            "cudss": "site/nvidia/cu13/bin/cudss64_1.dll",
            "cusparseLt": "site/nvidia/cu13/bin/x64/cusparseLt_13.dll",
            "cutensor": "site/cutensor/bin/cutensor.dll",
        },
        {
            "nvrtc": "site/nvidia/cuda_nvrtc/bin/nvrtc64_120_0.dll",
            "nvvm": "site/nvidia/cuda_nvcc/nvvm/bin/nvvm64_40_0.dll",
            "cudart": "site/nvidia/cuda_runtime/bin/cudart64_12.dll",
            "cudss": "site/nvidia/cu12/bin/cudss64_0.dll",
        },
        {"nvrtc": "conda/Library/bin/nvrtc64_120_0.dll", "nvvm": "conda/Library/nvvm/bin/nvvm64_40_0.dll"},
        {
            "cuda": "Windows/System32/nvcuda.dll",
            "nvrtc": f"{TOOLKIT}/v13.0/bin/x64/nvrtc64_130_0.dll",
            "nvvm": f"{TOOLKIT}/v13.0/nvvm/bin/x64/nvvm64_40_0.dll",
            "cupti": f"{TOOLKIT}/v13.0/extras/CUPTI/lib64/cupti64_2025.3.1.dll",
            "cudnn": "Programs/NVIDIA/CUDNN/v9.14/bin/13.0/x64/cudnn64_9.dll",
        },
    ],
    ids=["wheels 13", "wheels 12", "conda", "installers"],
)
def test_libraries_are_located(machine, files):
    machine.files(*files.values())
    expression = f"{{name: locate(name) for name in {list(files)}}}"
    assert ask(machine, expression, CONDA_PREFIX="conda", SYSTEMROOT="Windows") == files


def test_tools_archives_and_headers_are_located(machine):
    files = (
        "site/nvidia/cuda_nvcc/bin/ptxas.exe",
        "Programs/NVIDIA Corporation/Nsight Compute 2025.3.1/ncu.bat",
        "site/nvidia/cuda_runtime/lib/x64/cudadevrt.lib",
    )
    machine.files(
        *files, *(f"site/nvidia/cuda_nvrtc/bin/nvrtc{end}.dll" for end in ("64_120_0", "-builtins64_129"))
    )
    expression = "*map(find_nvidia_binary_utility, ['ptxas', 'ncu']), find_static_lib('cudadevrt')"
    *paths, command = ask(machine, f"{expression}, kernel_header_sets()[0].install_command")
    assert paths == [str(machine.root / path) for path in files]
    assert command == "pip install nvidia-cuda-runtime-cu12~=12.9.0"


def test_what_windows_cannot_have_says_so(machine):
    assert (
        ask(machine, "error(locate, 'nccl')")
        == "DynamicLibNotAvailableError: NVIDIA does not make nccl for Windows"
    )
    machine.files("site/nvidia/cu13/bin/x86_64/nvrtc64_130_0.dll")
    assert ask(machine, "error(locate, 'nvrtc')", WINDOWS="win-arm64").startswith("DynamicLibNotFoundError")
    assert ask(machine, "error(locate, 'nvrtc')", WINDOWS="win32").startswith("UnsupportedArchError")
