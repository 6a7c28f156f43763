"""Every library, header set and tool that can be found. A new library is one entry here."""

MAJORS = (13, 12)

Abi = tuple[int | None, ...]


class Package:
    """How NVIDIA distributes a group of files.

    wheel, wheel_12: its name on the package index, and its name for CUDA 12 if that follows no pattern.
    folder: its own folder in site-packages. Any wheel may use the shared `nvidia/cu{major}` instead.
    in_toolkit: whether it is part of the CUDA toolkit. From CUDA 13 on, those wheels all use the shared
    folder.
    subfolder: its own prefix inside a toolkit or wheel.
    variable, product: the environment variable, and the installer's name, of a separate install.
    """

    def __init__(
        self,
        wheel: str | None = None,
        folder: str | None = None,
        *,
        in_toolkit: bool = False,
        wheel_12: str | None = None,
        subfolder: str | None = None,
        variable: str | None = None,
        product: str | None = None,
    ) -> None:
        self.folder = folder
        self.in_toolkit = in_toolkit
        self.subfolder = subfolder
        self.variable = variable
        self.product = product
        self.wheels = {major: wheel and wheel.format(major=major) for major in MAJORS}
        self.wheels[12] = wheel_12 or self.wheels[12]


def _toolkit(name: str, *, name_12: str | None = None, subfolder: str | None = None) -> Package:
    name_12 = name_12 or name
    folder = "nvidia/" + name_12.replace("-", "_")
    return Package(
        f"nvidia-{name}", folder, in_toolkit=True, wheel_12=f"nvidia-{name_12}-cu12", subfolder=subfolder
    )


def _product(name: str, folder: str | None = None, **details: str) -> Package:
    return Package(name + "-cu{major}", folder, in_toolkit=False, **details)


class Library:
    """One dynamic library.

    abi: the numbers that may follow `.so.`, newest first. A dict gives them by CUDA major, and the
        default is the major itself. None is a bare `.so`.
    dll: the patterns of its name on Windows, if it exists there. A final `*` stands for a version.
    needs: the libraries that some release of it links against or opens by name.
    header: a header by which its include folder is known.
    """

    def __init__(
        self,
        package: Package,
        abi: Abi | dict[int, Abi] | None = None,
        *,
        dll: str = "{stem}64_{abi}.dll",
        stem: str | None = None,
        needs: str = "",
        header: str | None = None,
    ) -> None:
        self.package = package
        self.abi = abi if isinstance(abi, dict) else {major: abi or (major,) for major in MAJORS}
        self.dll = dll.split()
        self.stem = stem
        self.needs = needs.split()
        self.header = header


DRIVER = Package()
_RUNTIME = _toolkit("cuda-runtime")
_NVCC = _toolkit("cuda-nvcc")
_NVVM = _toolkit("nvvm", name_12="cuda-nvcc", subfolder="nvvm")
_CUBLAS = _toolkit("cublas")
_CUFFT = _toolkit("cufft")
_CUSOLVER = _toolkit("cusolver")
_NPP = _toolkit("npp")
_CUTENSOR = _product("cutensor", "cutensor")
_NCCL = _product("nvidia-nccl", "nvidia/nccl", variable="NCCL_HOME")
_NVSHMEM = _product("nvidia-nvshmem", "nvidia/nvshmem", variable="NVSHMEM_HOME")
_CUTLASS = Package("nvidia-cutlass", "cutlass_library/source")
_ONLY_IN_TOOLKIT = Package(in_toolkit=True)

_ONE_BEHIND: dict[int, Abi] = {13: (12,), 12: (11,)}
_BLAS = "cublasLt cublas"
_NPP_PARTS = ("nppial", "nppicc", "nppidei", "nppif", "nppig", "nppim", "nppist", "nppisu", "nppitc", "npps")


def _cuquantum(name: str, abi: int, needs: str = "") -> Library:
    return Library(_product(name, "cuquantum"), (abi,), dll="", needs=needs, header=f"{name}.h")


LIBRARIES = {
    # The display driver
    "cuda": Library(DRIVER, (1,), dll="nvcuda.dll"),
    "nvml": Library(DRIVER, (1,), dll="nvml.dll", stem="nvidia-ml"),
    "nvcudla": Library(DRIVER, (None,), dll=""),
    # The toolkit
    "cudart": Library(_RUNTIME, header="cuda_runtime.h"),
    "nvfatbin": Library(_toolkit("nvfatbin"), dll="{stem}_{abi}0_0.dll", header="nvFatbin.h"),
    "nvJitLink": Library(_toolkit("nvjitlink"), dll="{stem}_{abi}0_0.dll", header="nvJitLink.h"),
    "nvrtc": Library(_toolkit("cuda-nvrtc"), dll="{stem}64_{abi}0_0.dll", header="nvrtc.h"),
    "nvvm": Library(_NVVM, {13: (4,), 12: (4, None)}, dll="{stem}64_{abi}0_0.dll", header="nvvm.h"),
    "cublas": Library(_CUBLAS, needs="cublasLt", header="cublas.h"),
    "cublasLt": Library(_CUBLAS),
    "cufft": Library(_CUFFT, _ONE_BEHIND, needs="nvJitLink", header="cufft.h"),
    "cufftw": Library(_CUFFT, _ONE_BEHIND, needs="cufft"),
    "curand": Library(_toolkit("curand"), {13: (11, 10), 12: (10,)}, header="curand.h"),
    "cusolver": Library(_CUSOLVER, _ONE_BEHIND, needs=f"cusparse {_BLAS}", header="cusolverDn.h"),
    "cusolverMg": Library(_CUSOLVER, _ONE_BEHIND, needs=f"cusparse {_BLAS}"),
    "cusparse": Library(_toolkit("cusparse"), (12,), needs="nvJitLink", header="cusparse.h"),
    "nppc": Library(_NPP),
    **{part: Library(_NPP, needs="nppc") for part in _NPP_PARTS},
    "nvblas": Library(_CUBLAS, needs=_BLAS),
    "nvjpeg": Library(_toolkit("nvjpeg"), header="nvjpeg.h"),
    "cupti": Library(_toolkit("cuda-cupti", subfolder="extras/CUPTI"), dll="cupti64_{abi}.dll cupti64_20*"),
    "cudla": Library(_toolkit("cudla"), (1,), dll="", header="cudla.h"),
    "cufile": Library(_toolkit("cufile"), (0,), dll="", header="cufile.h"),
    # Products that ship apart from it
    "cublasmp": Library(
        _product("nvidia-cublasmp", "nvidia/cublasmp/cu{major}"),
        (0,),
        dll="",
        needs=f"{_BLAS} nccl nvshmem_host",
        header="cublasmp.h",
    ),
    "cudnn": Library(
        _product("nvidia-cudnn", "nvidia/cudnn", variable="CUDNN_PATH", product="CUDNN"),
        (9,),
        needs="cublasLt nvrtc",
        header="cudnn.h",
    ),
    "cudss": Library(_product("nvidia-cudss"), (1, 0), needs=f"{_BLAS} nvrtc", header="cudss.h"),
    "cufftMp": Library(
        _product("nvidia-cufftmp", "nvidia/cufftmp/cu{major}"), _ONE_BEHIND, dll="", needs="nvshmem_host"
    ),
    "cusolverMp": Library(
        _product("nvidia-cusolvermp"),
        (0,),
        dll="",
        needs=f"{_BLAS} cudart cusolver nccl cublasmp",
        header="cusolverMp.h",
    ),
    "cusparseLt": Library(
        _product("nvidia-cusparselt", "nvidia/cusparselt"),
        (0,),
        dll="{stem}_{major}.dll {stem}.dll",
        header="cusparseLt.h",
    ),
    "cutensor": Library(_CUTENSOR, (2,), dll="{stem}.dll", needs="cublasLt", header="cutensor.h"),
    "cutensorMg": Library(_CUTENSOR, (2,), dll="{stem}.dll", needs="cutensor"),
    "cutensorMp": Library(_CUTENSOR, (2,), dll="", needs="cutensor nccl cudart"),
    "cudensitymat": _cuquantum("cudensitymat", 0, f"{_BLAS} cusolver cusparse curand cutensornet"),
    "cupauliprop": _cuquantum("cupauliprop", 0),
    "custabilizer": _cuquantum("custabilizer", 0),
    "custatevec": _cuquantum("custatevec", 1, _BLAS),
    "cutensornet": _cuquantum("cutensornet", 2, f"{_BLAS} cusolver cutensor"),
    "mathdx": Library(_product("nvidia-libmathdx"), (0,), needs="nvrtc", header="libmathdx.h"),
    "nccl": Library(_NCCL, (2,), dll="", header="nccl.h"),
    "nvpl_fftw": Library(Package("nvpl-fft", "nvpl"), (0,), dll=""),
    "nvshmem_host": Library(_NVSHMEM, (3,), dll=""),
}

# These exchange code, so they always come from one major CUDA version. NVRTC is chosen first.
COMPILER_LIBRARIES = ("nvrtc", "nvJitLink", "nvvm", "nvfatbin", "cudart")

HEADERS = {
    **{name: (entry.package, entry.header) for name, entry in LIBRARIES.items() if entry.header},
    "cccl": (_toolkit("cuda-cccl"), "cuda/std/version"),
    "cute": (_CUTLASS, "cute/tensor.hpp"),
    "cutlass": (_CUTLASS, "cutlass/cutlass.h"),
    "npp": (_NPP, "npp.h"),
    "nvcc": (_NVCC, "fatbinary_section.h"),
    "nvshmem": (_NVSHMEM, "nvshmem.h"),
    "profiler": (_toolkit("cuda-profiler-api"), "cuda_profiler_api.h"),
}
HEADERS["nvjitlink"] = HEADERS.pop("nvJitLink")

# The headers that kernels include. Each set is in a separate wheel.
KERNEL_HEADERS = {
    "runtime": HEADERS["cudart"],
    "crt": (_toolkit("cuda-crt", name_12="cuda-nvcc"), "crt/host_defines.h"),
    "cccl": HEADERS["cccl"],
}

STATIC_LIBRARIES = {"cudadevrt": _RUNTIME, "cudart_static": _RUNTIME, "cufft_static": _ONLY_IN_TOOLKIT}

BITCODE_LIBRARIES = {
    "device": (_NVVM, "libdevice.10.bc"),
    "nccl_device": (_NCCL, "libnccl_device.bc"),
    "nvshmem_device": (_NVSHMEM, "libnvshmem_device.bc"),
}

_NSIGHT_SYSTEMS = Package(folder="nvidia/nsight_systems", product="Nsight Systems")
_NSIGHT_COMPUTE = Package(folder="nvidia/nsight_compute", product="Nsight Compute")
TOOLS = {
    **dict.fromkeys(("nvcc", "ptxas", "nvdisasm", "cuobjdump", "nvprune", "fatbinary", "bin2c"), _NVCC),
    **dict.fromkeys(("nvlink", "cuda-gdb", "cuda-gdbserver"), _NVCC),
    "compute-sanitizer": _toolkit("cuda-sanitizer-api"),
    "nvprof": _NVCC,
    **dict.fromkeys(("nsys", "nsight-sys"), _NSIGHT_SYSTEMS),
    **dict.fromkeys(("ncu", "nsight-compute"), _NSIGHT_COMPUTE),
}

SUPPORTED_NVIDIA_LIBNAMES = tuple(name for name, entry in LIBRARIES.items() if entry.package.in_toolkit)
SUPPORTED_HEADERS_CTK = {name: header for name, (package, header) in HEADERS.items() if package.in_toolkit}
SUPPORTED_STATIC_LIBS = tuple(STATIC_LIBRARIES)
SUPPORTED_BITCODE_LIBS = tuple(BITCODE_LIBRARIES)
SUPPORTED_BINARY_UTILITIES = tuple(TOOLS)
