"""The one table of options: what values each takes, and how each back end spells it."""

from __future__ import annotations

import math
import operator
import os
import re
import warnings
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

from .._native.errors import CUDAError
from .folders import bundled_headers_folder
from .source import decode, encode

# The options that are set, each with its checked values. Every value becomes one flag.
Values = tuple[Any, ...]
Settings = dict[str, Values]

_ARCHITECTURE = re.compile(r"(sm|compute)_[1-9][0-9]{1,2}[af]?")


class UnsupportedOptionError(CUDAError, ValueError):
    """An option would have no effect on the back end in use."""


class OptionTypeError(TypeError, ValueError, RuntimeError):
    """An option's value has the wrong type. The reference raises one of the three, depending on the option."""


def choice(value: Any) -> Values:
    # Python treats these strings as true, which is the opposite of what they say.
    if isinstance(value, str | bytes) and decode(value).strip().lower() in ("0", "false", "no", "off"):
        raise TypeError("True or False")
    return (bool(value),)


def switch(value: Any) -> Values:
    """Reads an on-or-off option. Unlike `choice`, it passes no flag for `False`."""
    return (True,) if choice(value)[0] else ()


def number(value: Any) -> Values:
    if (isinstance(value, str) and value.isdecimal()) or (isinstance(value, float) and value.is_integer()):
        return (int(value),)
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError("an integer")
    return (operator.index(value),)


def text(value: Any) -> Values:
    if not isinstance(value, str) or "\0" in value:
        raise TypeError("a string with no zero byte")
    return (value,)


def architecture(value: Any) -> Values:
    # nvJitLink ends the process if it is given a typo such as sm_9.
    if not _ARCHITECTURE.fullmatch(text(value)[0]):
        raise ValueError(f"arch={value!r} is not an architecture such as 'sm_90' or 'compute_90'")
    return (value,)


def word(value: Any) -> Values:
    return text(str(value) if hasattr(value, "__float__") else value)


def path(value: Any) -> Values:
    return text(os.fspath(value) if isinstance(value, os.PathLike) else value)


def file_or_log(value: Any) -> Values:
    return ("-",) if value is True or value == 1 else path(value)


def list_of(read: Callable[[Any], Values]) -> Callable[[Any], Values]:
    def read_each(value: Any) -> Values:
        return tuple(read(item)[0] for item in value) if isinstance(value, list | tuple) else read(value)

    return read_each


numbers = list_of(number)


def macro(value: Any) -> Values:
    match value:
        case str():
            return text(value)
        case (str(name), None) if "=" not in name:
            return text(name)
        case (str(name), str(body)) if "=" not in name:
            return text(f"{name}={body}")
        case (str(name), Integral() as body) if "=" not in name:
            return text(f"{name}={int(body)}")
        case (str(name), Real() as body) if "=" not in name and math.isfinite(body):
            return text(f"{name}={float(body)!r}")
    raise TypeError('"NAME=VALUE", a tuple of a name and a string or a number, a list of these, or a dict')


def macros(value: Any) -> Values:
    match value:
        case Mapping():
            return list_of(macro)(list(value.items()))
        # ("A", "1") is one macro, and ("A=1", "B=2") is two.
        case tuple((str(name), body)) if "=" not in name and not isinstance(body, list | tuple):
            return macro(value)
    return list_of(macro)(value)


def modules(value: Any) -> Values:
    def module(pair: Any) -> tuple[str, bytes]:
        match pair:
            case (str(name), str(code) | bytes(code) | bytearray(code)) if code:
                return name, encode(code) if isinstance(code, str) else bytes(code)
        raise TypeError("a list of (name, source) pairs, with no empty source")

    return tuple(map(module, value if isinstance(value, list | tuple) else [value]))


def bundle(value: Any) -> Values:
    return (bundled_headers_folder(),) if switch(value) else ()


NO_FLAG = ""  # The back end honours the option by other means.


class Option(NamedTuple):
    """How to check an option's value, and its flag on each back end: None where there is none.

    A pair of flags is for False and for True. The driver's are `CU_JIT_` options with their values.
    """

    read: Callable[[Any], Values]
    nvrtc: str | tuple[str, str] | None = None
    nvvm: str | tuple[str, str] | None = None
    nvjitlink: str | None = None
    driver: str | None = None


OPTIONS = {
    "arch": Option(architecture, "-arch={}", "-arch={}", "-arch={}", "TARGET={}"),
    # Code generation
    "relocatable_device_code": Option(choice, "--relocatable-device-code={}"),
    "extensible_whole_program": Option(switch, "--extensible-whole-program"),
    "debug": Option(switch, "--device-debug", "-g", "-g", "GENERATE_DEBUG_INFO=1"),
    "lineinfo": Option(switch, "--generate-line-info", None, "-lineinfo", "GENERATE_LINE_INFO=1"),
    "device_code_optimize": Option(choice, (NO_FLAG, "--dopt=on"), ("-opt=0", "-opt=3")),
    "ptxas_options": Option(list_of(text), "--ptxas-options={}", None, "-Xptxas={}"),
    "max_register_count": Option(number, "--maxrregcount={}", None, "-maxrregcount={}", "MAX_REGISTERS={}"),
    "ftz": Option(choice, "--ftz={}", "-ftz={}", "-ftz={}"),
    "prec_sqrt": Option(choice, "--prec-sqrt={}", "-prec-sqrt={}", "-prec-sqrt={}"),
    "prec_div": Option(choice, "--prec-div={}", "-prec-div={}", "-prec-div={}"),
    "fma": Option(choice, "--fmad={}", "-fma={}", "-fma={}"),
    "use_fast_math": Option(switch, "--use_fast_math"),
    "extra_device_vectorization": Option(switch, "--extra-device-vectorization"),
    "link_time_optimization": Option(switch, "--dlink-time-opt", "-gen-lto", "-lto"),
    "gen_opt_lto": Option(switch, "--gen-opt-lto"),
    "frandom_seed": Option(word, "--frandom-seed={}"),
    "ofast_compile": Option(word, "--Ofast-compile={}"),
    "numba_debug": Option(switch, "--numba-debug", "-numba-debug"),
    # The preprocessor
    "define_macro": Option(macros, "--define-macro={}"),
    "undefine_macro": Option(list_of(text), "--undefine-macro={}"),
    "include_path": Option(list_of(path), "--include-path={}"),
    "use_bundled_headers": Option(bundle, "--use-bundled-headers={}"),
    "pre_include": Option(list_of(path), "--pre-include={}"),
    "no_source_include": Option(switch, "--no-source-include"),
    # The language
    "std": Option(text, "--std={}"),
    "builtin_move_forward": Option(choice, "--builtin-move-forward={}"),
    "builtin_initializer_list": Option(choice, "--builtin-initializer-list={}"),
    "restrict": Option(switch, "--restrict"),
    "device_as_default_execution_space": Option(switch, "--device-as-default-execution-space"),
    "device_int128": Option(switch, "--device-int128"),
    "device_float128": Option(switch, "--device-float128"),
    "minimal": Option(switch, "--minimal"),
    # The log
    "disable_warnings": Option(switch, "--disable-warnings"),
    "optimization_info": Option(text, "--optimization-info={}"),
    "no_display_error_number": Option(switch, "--no-display-error-number"),
    "diag_error": Option(numbers, "--diag-error={}"),
    "diag_suppress": Option(numbers, "--diag-suppress={}"),
    "diag_warn": Option(numbers, "--diag-warn={}"),
    "brief_diagnostics": Option(choice, "--brief-diagnostics={}"),
    "verbose": Option(switch, nvjitlink="-verbose", driver="LOG_VERBOSE=1"),
    # The compiler's own work
    "time": Option(file_or_log, "--time={}", None, "-time"),
    "fdevice_time_trace": Option(path, "--fdevice-time-trace={}"),
    "fdevice_syntax_only": Option(switch, "--fdevice-syntax-only"),
    "split_compile": Option(number, "--split-compile={}", None, "-split-compile={}"),
    "no_cache": Option(switch, "--no-cache", NO_FLAG, "-no-cache", "CACHE_MODE=0"),
    # Precompiled headers
    "pch": Option(switch, "--pch"),
    "create_pch": Option(path, "--create-pch={}"),
    "use_pch": Option(path, "--use-pch={}"),
    "pch_dir": Option(path, "--pch-dir={}"),
    "pch_verbose": Option(choice, "--pch-verbose={}"),
    "pch_messages": Option(choice, "--pch-messages={}"),
    "instantiate_templates_in_pch": Option(choice, "--instantiate-templates-in-pch={}"),
    # NVVM IR
    "extra_sources": Option(modules, nvvm=NO_FLAG),
    "use_libdevice": Option(switch, nvvm=NO_FLAG),
    # Linking
    "ptx": Option(switch, nvjitlink="-ptx"),
    "optimization_level": Option(number, nvjitlink="-O{}", driver="OPTIMIZATION_LEVEL={}"),
    "kernels_used": Option(list_of(text), nvjitlink="-kernels-used={}"),
    "variables_used": Option(list_of(text), nvjitlink="-variables-used={}"),
    "optimize_unused_variables": Option(switch, nvjitlink="-optimize-unused-variables"),
    "split_compile_extended": Option(number, nvjitlink="-split-compile-extended={}"),
    "incremental": Option(switch, nvjitlink="-r"),
}

TITLES = {"nvrtc": "NVRTC", "nvvm": "NVVM", "nvjitlink": "nvJitLink", "driver": "the driver's linker"}


def values_of(name: str, read: Callable[[Any], Values], value: object) -> Values:
    try:
        return read(value)
    except TypeError as expected:
        raise OptionTypeError(f"the option {name} takes {expected}, not {value!r:.200}") from None


def settings_of(options: object) -> Settings:
    """Checks the fields of ProgramOptions or LinkerOptions, and returns those that ask for something."""
    given = (
        (name, value) for name, value in vars(options).items() if name in OPTIONS and not _is_off(name, value)
    )
    return {name: values for name, value in given if (values := values_of(name, OPTIONS[name].read, value))}


def _is_off(name: str, value: object) -> bool:
    """Besides None, False turns off an option that has no flag for it. So does 0 for text, and "" for a number."""
    read = OPTIONS[name].read
    if value is None or read in (architecture, choice):
        return value is None
    if read in (number, numbers):
        return value is False or (isinstance(value, str) and not value)
    return value is False or (read is not word and isinstance(value, int) and not value)


def without_idle(settings: Settings, code_type: str) -> Settings:
    """Drops, with a warning, the options that the reference accepts for this type of code and that do nothing."""
    if code_type == "ptx":
        idle = [name for name in settings if OPTIONS[name].nvjitlink is None and name != "extra_sources"]
    else:
        idle = ["use_libdevice"] if code_type == "c++" and "use_libdevice" in settings else []
    if code_type == "c++" and settings.get("device_code_optimize") == (False,) and "debug" not in settings:
        warnings.warn(
            "device_code_optimize=False is ignored: NVRTC honours it only with debug=True", stacklevel=4
        )
    for name in idle:
        warnings.warn(
            f"{name} is ignored for code_type={code_type!r}, on which it has no effect", stacklevel=4
        )
    return {name: values for name, values in settings.items() if name not in idle}


def capability(settings: Settings) -> int:
    """Returns the architecture's number, such as 90."""
    return int(re.sub(r"\D", "", settings["arch"][0]))


def check(settings: Settings, backend: str) -> None:
    """Raises UnsupportedOptionError unless the back end honours every setting."""
    if names := [name for name in settings if getattr(OPTIONS[name], backend) is None]:
        raise UnsupportedOptionError(f"options not supported by {TITLES[backend]}: {', '.join(names)}")


def render(settings: Settings, backend: str) -> list[str]:
    """Returns the back end's flags for these settings. Raises as `check` does."""
    check(settings, backend)
    flags = (_flag(name, value, backend) for name, values in settings.items() for value in values)
    return [flag for flag in flags if flag != NO_FLAG]


def _flag(name: str, value: Any, backend: str) -> str:
    spelling: str | tuple[str, str] = getattr(OPTIONS[name], backend)
    if isinstance(spelling, tuple):
        return spelling[bool(value)]
    if isinstance(value, bool):
        value = str(value).lower() if backend == "nvrtc" else int(value)
    elif name == "arch" and backend == "nvvm":
        value = value.replace("sm_", "compute_")
    return spelling.format(value)
