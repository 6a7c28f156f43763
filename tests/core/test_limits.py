"""The limits that docs/reference/limits.md states."""

import numpy as np
import pytest

import cudakit
from cudakit.core import NVRTCError, Program
from cudakit.core._compiler import source
from cudakit.core._compiler.contents import records_in_ptx
from cudakit.core._compiler.kernels import signature_of


def test_source_past_the_limit_is_refused_unread(tmp_path, monkeypatch):
    with open(tmp_path / "huge.cu", "wb") as file:
        file.truncate(2**30 + 1)
    with pytest.raises(ValueError, match=r"huge.cu is longer than .* 1,073,741,824"):
        cudakit.kernel(tmp_path / "huge.cu")
    monkeypatch.setattr(source, "MOST_CHARACTERS", 10)
    with pytest.raises(ValueError, match="longer than the limit"):
        Program(" " * 11, "c++", {"arch": "sm_90"})


def test_the_largest_parameter_arrives_whole(device):
    last = cudakit.kernel("struct S { char c[32756]; }; __global__ void k(char* p, S s) { *p = s.c[32755]; }")
    out = cudakit.zeros(1, np.int8)
    last[1, 1](out, bytes(32755) + b"\7")
    assert out.to_numpy() == 7


def test_one_more_byte_of_parameters_does_not_compile():
    with pytest.raises(NVRTCError, match="32764"):
        Program("struct S { char c[32765]; }; __global__ void k(S) {}", "c++", {"arch": "sm_90"}).compile(
            "ptx"
        )


def test_types_nested_too_deeply_are_checked_by_size_alone():
    assert signature_of("_Z1k" + "P" * 100 + "i", ("", "u64")).parameters[0].kind == "pointer"
    assert signature_of("_Z1k" + "P" * 100_000 + "i", ("", "u64")).parameters[0][:2] == ("integer", 8)


@pytest.mark.parametrize("opening", [b"/* ", b"( ", b".entry k( "])
def test_ptx_full_of_unclosed_openings_is_still_read(opening):
    records = records_in_ptx(b".entry first(.param .f32 a) {}\n" + opening * 200_000)
    assert records["first"] == ("", "f32")
