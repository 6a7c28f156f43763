"""The CUDA driver, as CUDA 12.9 declares it. Types that have not changed since are those of bindings.driver."""

from cudakit.bindings import _library
from cudakit.bindings import driver as _current
from cudakit.bindings.driver import (  # noqa: F401
    cuCoredumpGetAttribute,
    cuCoredumpGetAttributeGlobal,
    cuCoredumpSetAttribute,
    cuCoredumpSetAttributeGlobal,
    cudaBindingsDriverGlobal,
    cuLinkCreate,
    cuLinkDestroy,
    sizeof,
)

_library.Library(globals(), "CUresult", name="driver12", base=_current._driver)
