"""A compile leaves Python's default encoding as it was. NVRTC 12.4, which `make test-floor` uses, does not."""

import locale
from concurrent.futures import ThreadPoolExecutor

import pytest
from core.compiler.compiling import STORE, build, nvvm_kernel

from cudakit.core import Linker

pytestmark = pytest.mark.nvidia_compiler

LTO = {"arch": "sm_80", "link_time_optimization": True}
TOOLS = {
    "NVRTC": lambda: build(STORE, "cubin"),
    "NVVM": lambda: build(nvvm_kernel("%result = fadd float %x, %x"), code_type="nvvm"),
    "nvJitLink": lambda: Linker(build(STORE, "ltoir"), options=LTO).link("cubin"),
}


@pytest.fixture
def utf8():
    before = locale.setlocale(locale.LC_ALL)
    locale.setlocale(locale.LC_CTYPE, "C.UTF-8")
    yield
    locale.setlocale(locale.LC_ALL, before)


@pytest.mark.parametrize("tool", TOOLS)
def test_the_encoding_survives_a_compile(utf8, tool):
    with ThreadPoolExecutor(
        1
    ) as new_thread:  # A raw call in another test may have changed this one's locale.
        new_thread.submit(TOOLS[tool]).result()
        assert new_thread.submit(locale.getencoding).result() == "UTF-8"
