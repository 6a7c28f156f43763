"""What a module and its kernels have in common: one source, and its code for each architecture."""

from __future__ import annotations

import copy
import os
from functools import cached_property
from typing import TYPE_CHECKING, Any

from cudakit._kernels.images import Images
from cudakit._kernels.recent import Recent
from cudakit._kernels.source import Source
from cudakit.core._compiler.options import ProgramOptions
from cudakit.core._compiler.source import read_source
from cudakit.core._context.devices import arch_of

if TYPE_CHECKING:
    from cudakit.core._compiler.syntax.outline import KernelDeclaration, Outline

PICKLE_VERSION = 1
# Declarations are read for this architecture, so that naming a kernel needs no driver.
_USUAL_ARCH = "sm_90"

_shared: Recent[tuple[object, ...], Unit] = Recent()


def check_version(version: int, what: str) -> None:
    if version != PICKLE_VERSION:
        raise ValueError(f"this {what} was pickled in format {version}, which is newer than this cudakit")


class Unit:
    """A translation unit. One with no variables and no headers of its own is shared by all modules of that source."""

    def __init__(
        self, text: str, options: dict[str, Any], gives_variables: bool, key: tuple[object, ...] = ()
    ) -> None:
        self.text, self.options, self._gives_variables = text, copy.deepcopy(options), gives_variables
        # Wrong options are refused here, and not at the first launch. Giving an `arch` keeps the driver out of that.
        trial: dict[str, Any] = options | {"arch": options.get("arch") or _USUAL_ARCH}
        ProgramOptions(**trial)
        self._key = key
        self._images: dict[str, Images] = {}
        self.is_shared = False
        self.shared_kernels: dict[str | None, Any] = {}

    @staticmethod
    def of(source: str | os.PathLike[str], options: dict[str, Any], *, gives_variables: bool) -> Unit:
        if not isinstance(source, str):
            if not isinstance(source, os.PathLike):
                raise TypeError(f"source must be a str or a Path, not {type(source).__name__}")
            source, options = read_source(source), {"name": os.path.abspath(source), **options}
        elif "\n" not in source and source.endswith((".cu", ".cuh")):
            raise ValueError(f"a str is source code. To name a file, pass pathlib.Path({source!r}).")
        key = source, repr(options), os.environ.get("CUDAKIT_CHECK")
        return _shared.get(key) or Unit(source, options, gives_variables, key)

    def _images_for(self, arch: str) -> Images:
        arch = self.options.get("arch") or arch
        if arch not in self._images:
            self._images.setdefault(
                arch, Images(Source(self.text, self.options, arch), self._gives_variables)
            )
        return self._images[arch]

    def images(self, device: int) -> Images:
        images = self._images_for(f"sm_{arch_of(device)}")
        images.devices.add(device)
        return images

    def share(self, images: Images) -> None:
        """Lets later modules of this source reuse it, unless it has state or could compile differently by then."""
        source = images.source
        reads_files = (
            len(source.outline.source.files) > 1 or source.lacks_headers or "__has_include" in self.text
        )
        if self._key and not (images.has_variables or reads_files):
            self.is_shared = _shared.setdefault(self._key, self) is self

    @cached_property
    def outline(self) -> Outline:
        return self._images_for(_USUAL_ARCH).source.outline

    def declarations(self, name: str) -> list[KernelDeclaration]:
        """Returns the kernels that a name could mean. It may leave out namespaces."""
        wanted = "".join(name.split()).removeprefix("::")
        exact = [each for each in self.outline.kernels if each.qualified_name == wanted]
        return exact or [each for each in self.outline.kernels if each.qualified_name.endswith(f"::{wanted}")]

    def __reduce__(self) -> tuple[object, ...]:
        return _unpickle, (PICKLE_VERSION, self.text, self.options)


def _unpickle(version: int, *state: Any) -> Unit:
    check_version(version, "module")
    text, options = state
    return Unit.of(text, options, gives_variables=True)
