"""Damaged input to the parsers that we wrote gives an answer or an ordinary error, never a crash."""

import contextlib

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from cudakit import KernelArgumentError
from cudakit.core._compiler.contents import records_in_ptx
from cudakit.core._compiler.kernels import signature_of
from cudakit.core._compiler.signature import Parameter
from cudakit.core._launch.packer import Plan

SYMBOLS = [
    b"_Z5saxpyfPKfPfi",
    b"_ZN2ns4scanIfLi256EEEvPT_PKS1_N4cuda3std3__47complexIdEE",
    b"_Z1kIJifEEvPA3_PFvvEDpT_",
]
PTX = b""".version 8.0 // .entry not_this(
.visible .entry k(.param .u64 .ptr .align 1 k_0, .param .f32 k_1, .param .align 8 .b8 k_2[24]) { ret; }"""


@st.composite
def damaged(draw, originals):
    """One of `originals`, with a few of its pieces cut out, repeated or replaced."""
    data = draw(st.sampled_from(originals))
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(data)))
        end = draw(st.integers(start, min(start + 8, len(data))))
        piece = draw(st.binary(max_size=3) | st.sampled_from([0, 2, 50, 2000]).map(data[start:end].__mul__))
        data = data[:start] + piece + data[end:]
    return data


@settings(max_examples=400)
@given(damaged(SYMBOLS))
def test_a_damaged_symbol_gives_a_signature_or_none(symbol):
    signature = signature_of(symbol.decode("latin-1"), ("", None))
    assert signature is None or all(isinstance(each, Parameter) for each in signature.parameters)


@settings(max_examples=400)
@given(damaged([PTX]))
def test_damaged_ptx_gives_sizes_or_nothing(ptx):
    for symbol, record in records_in_ptx(ptx).items():
        signature = signature_of(symbol, record)
        assert signature is None or all(each.size >= 0 for each in signature.parameters)


JUNK = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**70), 2**70)
    | st.sampled_from([0, 1, 4, 2.5, "<f4", "O", "x"]),
    lambda inner: st.lists(inner, max_size=3).map(tuple),
    max_leaves=4,
)


class Described:
    def __init__(self, interface):
        self.__array_interface__ = interface


@settings(max_examples=400)
@given(
    st.dictionaries(
        st.sampled_from(["shape", "strides", "typestr", "data", "mask", "stream"]), JUNK, min_size=1
    )
)
def test_a_damaged_array_description_is_refused_by_position(changes):
    plan = Plan("k", [Parameter("pointer", 8, "float*", "float")])
    with contextlib.suppress(KernelArgumentError):
        packed = plan.pack((Described(np.zeros(4, np.float32).__array_interface__ | changes),))
        assert len(packed.kept()) == all(changes.get("shape", [4]))
