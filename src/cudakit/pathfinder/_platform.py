"""All that differs between Linux and Windows: file names, folder layouts and the system's loader."""

import os
import sys

from cudakit.pathfinder._catalogue import Library
from cudakit.pathfinder._errors import UnsupportedArchError


class Linux:
    """Names and layouts on Linux, and `dlopen`."""

    name = "Linux"
    static_library = "lib{}.a"
    executables: tuple[str, ...] = ("{}",)
    nvrtc_builtins = "libnvrtc-builtins.so.{major}."  # The minor version follows.
    major_signs = ("libcudart.so.", "libnvrtc.so.", "libnvJitLink.so.", "libcublas.so.")  # The major follows.

    def library_files(self, stem: str, library: Library, major: int) -> list[str]:
        return [f"lib{stem}.so" if abi is None else f"lib{stem}.so.{abi}" for abi in library.abi[major]]

    def prefixes(self) -> tuple[str, ...]:
        """The folders of a toolkit or conda environment that hold its `lib` and `include`."""
        targets = ("sbsa", "aarch64") if os.uname().machine == "aarch64" else ("x86_64",)
        return ("", *(f"targets/{target}-linux" for target in targets))

    def folders(self, kind: str) -> tuple[str, ...]:
        """Where one kind of file lies under a prefix."""
        multiarch = f"{os.uname().machine}-linux-gnu"
        return {
            "library": ("lib64", "lib", f"lib/{multiarch}"),
            "static": ("lib64", "lib", f"lib/{multiarch}"),
            "bitcode": ("libdevice", "lib64", "lib", f"lib/{multiarch}"),
            "header": ("include", "include/cccl", f"include/{multiarch}"),
            "tool": ("bin",),
        }[kind]

    def loader_folders(self) -> list[str]:
        """The folders that the loader searches, in its order."""
        folders = os.environ.get("LD_LIBRARY_PATH", "").split(":")
        for path in (*sorted(newest_first("/etc/ld.so.conf.d")), "/etc/ld.so.conf"):
            if path.endswith(".conf") and os.access(path, os.R_OK):
                with open(path, "rb") as lines:
                    listed = [os.fsdecode(line.partition(b"#")[0].strip()) for line in lines]
                folders += (folder for folder in listed if folder.startswith("/") and _is_64_bit(folder))
        return [folder for folder in (*folders, "/usr/lib64", "/usr/lib") if os.path.isdir(folder)]

    def standard_roots(self) -> list[str]:
        """Where NVIDIA's installers and the distributions put a toolkit."""
        return ["/usr/local/cuda", *newest_first("/usr/local", "cuda-"), "/opt/cuda", "/usr"]

    def product_roots(self, product: str) -> list[str]:
        """Where NVIDIA's installer for a product outside the toolkit puts it."""
        return newest_first(f"/opt/nvidia/{product.lower().replace(' ', '-')}")

    def open(self, path: str) -> int:
        """Loads a library and returns its handle. Raises OSError with the loader's message."""
        from _ctypes import dlopen  # What ctypes.CDLL calls, without the milliseconds of importing ctypes.

        # RTLD_LOCAL keeps two CUDA versions apart. Other libraries still find this one by its soname.
        return dlopen(path, os.RTLD_LOCAL)

    def loaded_path(self, filename: str) -> str | None:
        """The path of the library of this name that the process already holds, if any."""
        from _ctypes import dlopen

        try:
            handle = dlopen(filename, os.RTLD_NOLOAD)
        except OSError:
            return None
        import ctypes

        link_map = ctypes.POINTER(ctypes.c_char_p)()  # Its second word points to the path.
        rtld_di_linkmap = 2
        ctypes.CDLL("libdl.so.2").dlinfo(ctypes.c_void_p(handle), rtld_di_linkmap, ctypes.byref(link_map))
        return os.path.abspath(os.fsdecode(link_map[1]))


class Windows(Linux):
    """Names and layouts on Windows, and `LoadLibraryEx`."""

    name = "Windows"
    static_library = "{}.lib"
    executables = ("{}.bat", "{}.exe")
    nvrtc_builtins = "nvrtc-builtins64_{major}"
    major_signs = ("cudart64_", "nvrtc64_", "nvJitLink_", "cublas64_")

    def __init__(self, platform_tag: str) -> None:
        self.platform_tag = platform_tag

    def library_files(self, stem: str, library: Library, major: int) -> list[str]:
        abis = [abi for abi in library.abi[major] if abi is not None]
        return [dll.format(stem=stem, abi=abi, major=major) for abi in abis for dll in library.dll]

    def prefixes(self) -> tuple[str, ...]:
        return ("", "Library")

    def folders(self, kind: str) -> tuple[str, ...]:
        processors = {"win-amd64": ("x64", "x86_64"), "win-arm64": ("arm64",)}.get(self.platform_tag)
        if processors is None:
            raise UnsupportedArchError(self.platform_tag)
        binaries = (*(f"bin/{processor}" for processor in processors), "bin")
        return {
            "library": (*binaries, "lib64", "lib"),
            "static": (f"lib/{processors[0]}", "lib"),
            "bitcode": ("libdevice", "lib"),
            "header": ("include", "include/cccl", f"include/targets/{processors[0]}"),
            "tool": (*binaries, "compute-sanitizer", f"target-windows-{processors[0]}"),
        }[kind]

    def loader_folders(self) -> list[str]:
        system = os.path.join(os.environ.get("SYSTEMROOT", "C:/Windows"), "System32")
        return list(filter(os.path.isdir, (system, *os.environ.get("PATH", "").split(os.pathsep))))

    def standard_roots(self) -> list[str]:
        return newest_first(self._program_files("NVIDIA GPU Computing Toolkit/CUDA"), "v")

    def product_roots(self, product: str) -> list[str]:
        return [
            *newest_first(self._program_files("NVIDIA Corporation"), product),
            *newest_first(self._program_files(f"NVIDIA/{product}"), "v"),
        ]

    def _program_files(self, folder: str) -> str:
        return os.path.join(os.environ.get("PROGRAMFILES", "C:/Program Files"), folder)

    def open(self, path: str) -> int:
        import ctypes

        # Given a full path, ctypes also searches the library's own folder for what it imports.
        return ctypes.CDLL(path)._handle

    def loaded_path(self, filename: str) -> str | None:
        import ctypes

        kernel32 = ctypes.CDLL("kernel32")
        kernel32.GetModuleHandleW.restype = ctypes.c_void_p
        if not (handle := kernel32.GetModuleHandleW(filename)):
            return None
        path = ctypes.create_unicode_buffer(32768)
        kernel32.GetModuleFileNameW(ctypes.c_void_p(handle), path, len(path))
        return path.value


def _is_64_bit(folder: str) -> bool:
    return not any(mark in folder for mark in ("i386", "i686", "lib32", "libx32"))


def newest_first(folder: str, prefix: str | tuple[str, ...] = "") -> list[str]:
    """The paths in a folder whose names start with `prefix`, by falling version number."""

    def numbers(name: str) -> list[int]:
        return [int(word) for word in "".join(c if c.isdecimal() else " " for c in name).split()]

    try:
        names = [name for name in os.listdir(folder) if name.startswith(prefix)]
    except OSError:
        return []
    return [os.path.join(folder, name) for name in sorted(names, key=numbers, reverse=True)]


if sys.platform == "win32":
    import sysconfig

    host: Linux = Windows(sysconfig.get_platform())
else:
    host = Linux()
