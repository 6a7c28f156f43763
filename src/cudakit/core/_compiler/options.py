"""The options of a compile and of a link. The table in `flags` says what each back end makes of them."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from . import flags
from .source import encode

DEFAULT_NAME = "default_program"

Path = str | os.PathLike[str]
Macro = str | tuple[str, str | float | None]


def current_arch() -> str:
    from .._context.devices import arch_of, ordinal_of

    return f"sm_{arch_of(ordinal_of())}"


@dataclass(repr=False)
class ProgramOptions:
    """How to compile a `Program`. `None` leaves an option at the compiler's default.

    An option that the program's back end cannot honour raises or warns when the `Program` is made. Where an
    option takes a list, one value is a list of one.

    Attributes:
        name: The source's file name in messages. Quoted includes are searched in its folder.
        arch: `sm_90` for a cubin, or `compute_90` for PTX alone. By default, the current device's.
        relocatable_device_code: Leave references open for a `Linker`.
        extensible_whole_program: Optimise as a whole program, yet allow calls into the device runtime.
        debug: Add debug information, and optimise only if `device_code_optimize` is set.
        lineinfo: Add line numbers, for profilers.
        device_code_optimize: Whether to optimise. For C++, `False` needs `debug`.
        ptxas_options: Options for the assembler, such as `-v`.
        max_register_count: The most registers that a thread may use.
        ftz: Flush single-precision subnormals to zero.
        prec_sqrt: Round single-precision square roots correctly.
        prec_div: Round single-precision divisions correctly.
        fma: Fuse multiplications with additions.
        use_fast_math: Trade accuracy for speed in the options above and in the math functions.
        extra_device_vectorization: Try harder to merge loads and stores.
        link_time_optimization: Make LTO IR. The `ltoir` target implies it.
        gen_opt_lto: Optimise the LTO IR before the link too.
        define_macro: `"NAME"`, `"NAME=1"`, the pair `("NAME", "1")`, a list of these, or a dict.
            `True` is 1 and `False` is 0.
        undefine_macro: Macros to remove.
        include_path: Folders to search for headers, before the toolkit's.
        use_bundled_headers: Use the headers inside NVRTC in place of the toolkit's.
        pre_include: Headers to read before the source.
        no_source_include: Do not search beside the file that includes a header.
        std: The C++ standard, such as `c++20`.
        builtin_move_forward: Define `std::move` and `std::forward` with no header.
        builtin_initializer_list: Define `std::initializer_list` with no header.
        disable_warnings: Log no warnings.
        restrict: Promise that no two pointer parameters of a kernel overlap.
        device_as_default_execution_space: Treat unmarked functions and variables as `__device__`.
        device_int128: Allow `__int128`.
        optimization_info: Log one kind of optimisation: `inline`.
        no_display_error_number: Leave the numbers of warnings out of the log.
        diag_error: The numbers of diagnostics to treat as errors.
        diag_suppress: The numbers of diagnostics to hide.
        diag_warn: The numbers of diagnostics to treat as warnings.
        brief_diagnostics: Leave source lines out of the log.
        time: A CSV file to which the time of each phase is added, or `True` to log it. The times of a
            PTX program are always logged.
        split_compile: How many threads optimise; 0 is one a core.
        fdevice_syntax_only: Check the source, and generate no kernels.
        minimal: Leave out textures and the device runtime, to compile sooner.
        no_cache: Use neither cudakit's default cache nor the linker's own. NVRTC's own is never used.
        fdevice_time_trace: The name of a JSON profile of the compile to write.
        device_float128: Allow `__float128`.
        frandom_seed: Seeds the names that the compiler makes up.
        ofast_compile: Optimise less to compile sooner: `0`, `min`, `mid` or `max`.
        pch: Make and use precompiled headers automatically.
        create_pch: A precompiled header to write.
        use_pch: A precompiled header to read.
        pch_dir: The folder for precompiled headers.
        pch_verbose: Log why a precompiled header was not used.
        pch_messages: Log when a precompiled header is made or used.
        instantiate_templates_in_pch: Store instantiated templates in the precompiled header.
        extra_sources: More NVVM IR modules, as pairs of a name and text or bitcode.
        use_libdevice: Give NVVM IR the math functions of NVIDIA's libdevice.
        numba_debug: Lay out debug information for Numba, where the compiler can.
    """

    name: str | None = DEFAULT_NAME
    arch: str | None = None
    relocatable_device_code: bool | None = None
    extensible_whole_program: bool | None = None
    debug: bool | None = None
    lineinfo: bool | None = None
    device_code_optimize: bool | None = None
    ptxas_options: str | Sequence[str] | None = None
    max_register_count: int | None = None
    ftz: bool | None = None
    prec_sqrt: bool | None = None
    prec_div: bool | None = None
    fma: bool | None = None
    use_fast_math: bool | None = None
    extra_device_vectorization: bool | None = None
    link_time_optimization: bool | None = None
    gen_opt_lto: bool | None = None
    define_macro: Macro | Sequence[Macro] | Mapping[str, str | float | None] | None = None
    undefine_macro: str | Sequence[str] | None = None
    include_path: Path | Sequence[Path] | None = None
    use_bundled_headers: bool | None = None
    pre_include: Path | Sequence[Path] | None = None
    no_source_include: bool | None = None
    std: str | None = None
    builtin_move_forward: bool | None = None
    builtin_initializer_list: bool | None = None
    disable_warnings: bool | None = None
    restrict: bool | None = None
    device_as_default_execution_space: bool | None = None
    device_int128: bool | None = None
    optimization_info: str | None = None
    no_display_error_number: bool | None = None
    diag_error: int | Sequence[int] | None = None
    diag_suppress: int | Sequence[int] | None = None
    diag_warn: int | Sequence[int] | None = None
    brief_diagnostics: bool | None = None
    time: Path | bool | None = None
    split_compile: int | None = None
    fdevice_syntax_only: bool | None = None
    minimal: bool | None = None
    no_cache: bool | None = None
    fdevice_time_trace: Path | None = None
    device_float128: bool | None = None
    frandom_seed: str | None = None
    ofast_compile: str | None = None
    pch: bool | None = None
    create_pch: Path | None = None
    use_pch: Path | None = None
    pch_dir: Path | None = None
    pch_verbose: bool | None = None
    pch_messages: bool | None = None
    instantiate_templates_in_pch: bool | None = None
    extra_sources: Sequence[tuple[str, str | bytes | bytearray]] | None = None
    use_libdevice: bool | None = None
    numba_debug: bool | None = None

    def __post_init__(self) -> None:
        if self.name is None:
            self.name = DEFAULT_NAME
        if self.arch is None:
            self.arch = current_arch()
        flags.settings_of(self)

    def __repr__(self) -> str:
        given = (f"{name}={value!r}" for name, value in vars(self).items() if value is not None)
        return f"ProgramOptions({', '.join(given)})"

    def as_bytes(self, backend: str, target_type: str | None = None) -> list[bytes]:
        """Returns the flags that these options mean to `nvrtc` or `nvvm`.

        Raises:
            ValueError: The back end is another.
            CUDAError: The back end has no such option.
        """
        backend = backend.lower()
        if backend not in ("nvrtc", "nvvm"):
            raise ValueError(f"Unknown backend {backend!r}: choose 'nvrtc' or 'nvvm'")
        settings = flags.settings_of(self)
        if backend == "nvvm" and target_type == "ltoir":
            settings["link_time_optimization"] = (True,)
        return [encode(flag) for flag in flags.render(settings, backend)]


@dataclass
class LinkerOptions:
    """How a `Linker` links. `None` leaves an option at the linker's default.

    An option that the back end in use cannot honour raises when the `Linker` is made.

    Attributes:
        name: The name of the result.
        arch: `sm_90` for a cubin, or `compute_90` for PTX alone. By default, the current device's.
        max_register_count: The most registers that a thread may use.
        time: Add the time of each phase to the info log.
        verbose: Add each step to the info log.
        link_time_optimization: Optimise across the inputs' LTO IR.
        ptx: Make PTX in place of a cubin. It needs `link_time_optimization`.
        optimization_level: 0 or 3.
        debug: Add debug information.
        lineinfo: Add line numbers, for profilers.
        ftz: In LTO IR, flush single-precision subnormals to zero.
        prec_div: In LTO IR, round single-precision divisions correctly.
        prec_sqrt: In LTO IR, round single-precision square roots correctly.
        fma: In LTO IR, fuse multiplications with additions.
        kernels_used: The kernels to keep; others may be dropped.
        variables_used: The variables to keep; others may be dropped.
        optimize_unused_variables: Drop the variables that no kernel uses.
        ptxas_options: Options for the assembler, such as `-v`.
        split_compile: How many threads optimise; 0 is one a core.
        split_compile_extended: The same for more of the work, which may give slower code.
        no_cache: Do not use the linker's own cache.
        numba_debug: Deprecated: no linker has it, so it warns and does nothing.
        incremental: Leave references open for a later link.
    """

    name: str | None = "<default linker>"
    arch: str | None = None
    max_register_count: int | None = None
    time: bool | None = None
    verbose: bool | None = None
    link_time_optimization: bool | None = None
    ptx: bool | None = None
    optimization_level: int | None = None
    debug: bool | None = None
    lineinfo: bool | None = None
    ftz: bool | None = None
    prec_div: bool | None = None
    prec_sqrt: bool | None = None
    fma: bool | None = None
    kernels_used: str | Sequence[str] | None = None
    variables_used: str | Sequence[str] | None = None
    optimize_unused_variables: bool | None = None
    ptxas_options: str | Sequence[str] | None = None
    split_compile: int | None = None
    split_compile_extended: int | None = None
    no_cache: bool | None = None
    numba_debug: bool | None = None
    incremental: bool | None = None

    def __post_init__(self) -> None:
        if self.numba_debug is not None:
            message = "numba_debug is not supported by any linker: set it in ProgramOptions"
            warnings.warn(message, DeprecationWarning, stacklevel=3)
        flags.settings_of(self)

    def as_bytes(self, backend: str = "nvjitlink") -> list[bytes]:
        """Returns the flags that these options mean to nvJitLink.

        Raises:
            ValueError: The back end is not `nvjitlink`.
        """
        if backend.lower() != "nvjitlink":
            raise ValueError(f"Unknown backend {backend!r}: only 'nvjitlink' takes flags")
        return [encode(flag) for flag in flags.render(settings_for(self), "nvjitlink")]


def settings_for(options: ProgramOptions | LinkerOptions) -> flags.Settings:
    """Returns the options that are set, with the architecture filled in."""
    settings = flags.settings_of(options)
    if isinstance(options, LinkerOptions):
        settings.pop("numba_debug", None)
    return settings if "arch" in settings else {"arch": (current_arch(),), **settings}
