"""Lists what is installed, and what in it does not fit together."""

import ctypes
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from cudakit.pathfinder._catalogue import COMPILER_LIBRARIES, DRIVER, LIBRARIES, MAJORS
from cudakit.pathfinder._errors import DynamicLibNotFoundError, ToolkitError, VersionError
from cudakit.pathfinder._floors import (
    FLOORS,
    TITLES,
    Version,
    as_version,
    dotted,
    require_floor,
    upgrade_advice,
)
from cudakit.pathfinder._headers import kernel_header_sets
from cudakit.pathfinder._libraries import find, load_nvidia_dynamic_lib
from cudakit.pathfinder._toolkit import VARIABLE, toolkit

# These report the version of CUDA that they are part of.
_VERSION_FUNCTIONS = {"nvrtc": "nvrtcVersion", "nvJitLink": "nvJitLinkVersion", "nvfatbin": "nvFatbinVersion"}


@dataclass
class Part:
    """A library or a header set. `path` is None if it is missing."""

    name: str
    version: str | None = None
    path: str | None = None
    origin: str | None = None


@dataclass
class Finding:
    """Something amiss. An "error" stops kernels, a "warning" stops a feature, and a "note" informs."""

    severity: str
    problem: str
    remedy: str = ""


@dataclass
class Survey:
    toolkit: int | None = None
    libraries: list[Part] = field(default_factory=list)
    headers: list[Part] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


def survey(driver: Version | None) -> Survey:
    """Looks at every library and kernel header set, and compares them with each other and the driver."""
    try:
        chosen = toolkit()
    except ToolkitError as error:
        return Survey(findings=[Finding("error", str(error), f"Correct or unset {VARIABLE}.")])
    result = Survey(chosen.major)
    versions = {"driver": driver} if driver else {}
    for name, library in LIBRARIES.items():
        if library.package is not DRIVER:
            _add_library(result, versions, name)
    for headers in kernel_header_sets():
        part = Part(headers.name, None, headers.folder, headers.found_via)
        result.headers.append(part)
        if not headers.folder:
            problem = f"The {headers.name} headers are missing, so kernels that include them do not compile."
            result.findings.append(Finding("warning", problem, headers.install_command))
        elif headers.name == "runtime" and (version := _runtime_header_version(headers.folder)):
            versions["headers"], part.version = version, dotted(version)
    result.findings += _below_floor(versions)
    result.findings += _mismatches(versions)
    return result


def _add_library(result: Survey, versions: dict[str, Version], name: str) -> None:
    """Only the compiler's libraries are loaded: the others can take gigabytes."""
    package = LIBRARIES[name].package
    severity = "error" if name == "nvrtc" else "warning"
    command = toolkit().install_command(package) or ""
    try:
        found = find(name)
    except DynamicLibNotFoundError:
        if name in COMPILER_LIBRARIES:
            result.libraries.append(Part(name))
        if name in FLOORS:
            lost = "compiled" if name == "nvrtc" else "linked"
            problem = f"{TITLES[name]} was not found, so nothing can be {lost} for a GPU."
            result.findings.append(Finding(severity, problem, command))
        return
    in_file_name = re.search(r"\.so\.(\d+\.[\d.]+)$", os.path.realpath(found.path))
    version = found.install.version_of(package, found.major) or (in_file_name and in_file_name[1])
    part = Part(name, version, found.path, found.found_via)
    result.libraries.append(part)
    if name not in _VERSION_FUNCTIONS:
        return
    try:
        library = ctypes.CDLL(found.path, handle=load_nvidia_dynamic_lib(name)._handle_uint)
    except DynamicLibNotFoundError as error:
        remedy = command.replace("install", "install --force-reinstall", 1)
        result.findings.append(Finding(severity, str(error), remedy))
        return
    major, minor = ctypes.c_int(found.major), ctypes.c_int()
    # Early releases of nvJitLink have no version function.
    if function := getattr(library, _VERSION_FUNCTIONS[name], None):
        function(ctypes.byref(major), ctypes.byref(minor))
    versions[name] = (major.value, minor.value)
    part.version = version or dotted(versions[name])


def _runtime_header_version(folder: str) -> Version | None:
    path = os.path.join(folder, "cuda_runtime_api.h")
    if not os.access(path, os.R_OK):
        return None
    with open(path, "rb") as header:
        match = re.search(rb"#define\s+CUDART_VERSION\s+(\d+)", header.read())
    return as_version(int(match[1])) if match else None


def _below_floor(versions: dict[str, Version]) -> Iterator[Finding]:
    for name in FLOORS:
        try:
            if name in versions:
                require_floor(name, versions[name])
        except VersionError as error:
            problem, _, remedy = str(error).partition(". ")
            yield Finding("warning" if name == "nvJitLink" else "error", f"{problem}.", remedy)


def _mismatches(versions: dict[str, Version]) -> Iterator[Finding]:
    if not (nvrtc := versions.get("nvrtc")):
        return
    driver, linker, headers = (versions.get(name, nvrtc) for name in ("driver", "nvJitLink", "headers"))
    pair = f"NVRTC is {dotted(nvrtc)} and the driver is for CUDA {dotted(driver)}"
    if driver[0] < nvrtc[0]:
        remedy = "Update NVIDIA's display driver"
        if driver[0] in MAJORS:
            remedy += f", or use CUDA {driver[0]}: {_install('nvrtc', driver[0])}"
        yield Finding("error", f"{pair}, which cannot run its code.", remedy)
    elif driver < nvrtc:
        remedy = f"To load PTX, update the driver or: {_install('nvrtc', nvrtc[0])}~={dotted(driver)}.0"
        problem = f"{pair}. Its cubins run, which is the default route; its PTX does not."
        yield Finding("note", problem, remedy)
    if linker < nvrtc:
        problem = f"nvJitLink {dotted(linker)} cannot link the PTX or LTO IR of NVRTC {dotted(nvrtc)}."
        yield Finding("warning", problem, upgrade_advice("nvJitLink", nvrtc))
    if headers != nvrtc:
        problem = f"The runtime headers are of CUDA {dotted(headers)} and NVRTC is {dotted(nvrtc)}."
        remedy = f"If an include fails: {_install('cudart', nvrtc[0])}~={dotted(nvrtc)}.0"
        yield Finding("note", problem, remedy)


def _install(name: str, major: int) -> str | None:
    return toolkit().install_command(LIBRARIES[name].package, major)
