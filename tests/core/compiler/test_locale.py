"""A compile leaves the locale, and so Python's default encoding, as it was."""

import locale

import pytest
from core.compiler.compiling import STORE, build, nvvm_kernel

from cudakit.bindings import nvjitlink, nvrtc, nvvm
from cudakit.core import Linker

pytestmark = pytest.mark.nvidia_compiler

LTO = {"arch": "sm_80", "link_time_optimization": True}
TOOLS = {
    "NVRTC": (nvrtc, "nvrtcCompileProgram", lambda: build(STORE, "cubin")),
    "NVVM": (
        nvvm,
        "compile_program",
        lambda: build(nvvm_kernel("%result = fadd float %x, %x"), code_type="nvvm"),
    ),
    "nvJitLink": (nvjitlink, "complete", lambda: Linker(build(STORE, "ltoir"), options=LTO).link("cubin")),
}


@pytest.fixture
def utf8():
    before = locale.setlocale(locale.LC_ALL)
    locale.setlocale(locale.LC_CTYPE, "C.UTF-8")
    yield
    locale.setlocale(locale.LC_ALL, before)


@pytest.mark.parametrize("tool", TOOLS)
def test_a_tool_that_resets_the_locale_has_it_restored(utf8, monkeypatch, tool):
    """The real ones do so only in some versions, and only with a driver."""
    module, name, use = TOOLS[tool]
    real = getattr(module, name)

    def resetting(*arguments):
        locale.setlocale(locale.LC_ALL, "C")
        return real(*arguments)

    monkeypatch.setattr(module, name, resetting)
    use()
    assert locale.getencoding() == "UTF-8"


@pytest.mark.gpu
@pytest.mark.parametrize("tool", TOOLS)
def test_the_encoding_survives_a_compile_beside_a_driver(utf8, device, tool):
    TOOLS[tool][2]()
    assert locale.getencoding() == "UTF-8"
