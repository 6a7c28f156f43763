import ml_dtypes
import numpy as np
import pytest

from cudakit._tuning.comparison import Tolerance, Values, difference


def compare(found, expected, rtol=None, atol=None):
    return difference(*(Values(each, each.dtype.name) for each in (found, expected)), Tolerance(rtol, atol))


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "complex64", ml_dtypes.bfloat16])
def test_another_order_of_summing_passes_and_a_missing_term_does_not(dtype):
    terms = (
        np.random.default_rng(0)
        .standard_normal((512, 5000))
        .astype("float64" if dtype == "float64" else "float32")
    )
    forward, backward, short = (each.sum(0).astype(dtype) for each in (terms, terms[::-1], terms[1:]))
    assert not compare(backward, forward)
    assert "differs in" in compare(short, forward)


def test_a_masks_huge_values_do_not_hide_an_error():
    expected = np.float32([1, -1e30] * 50)
    assert "1 of 100 elements: at [0] it is 1.5, not 1.0" in compare(
        np.float32([1.5, *expected[1:]]), expected
    )


def test_integers_must_be_equal_unless_a_tolerance_is_given():
    found, expected = np.int64([[0, 2**60 + 1]]), np.int64([[0, 2**60]])
    assert "at [0, 1]" in compare(found, expected)
    assert not compare(np.uint8([4, 6]), np.uint8([5, 5]), atol=1)


def test_records_are_compared_field_by_field():
    dtype = np.dtype([("id", "int8"), ("mass", "float32")], align=True)
    expected = np.array([(1, 2.0)], dtype)
    assert not compare(np.array([(1, 2.000001)], dtype), expected)
    assert "field id" in compare(np.array([(2, 2.0)], dtype), expected)


def test_another_shape_differs():
    assert compare(np.zeros(3), np.zeros(4)) == "is float64[3], not float64[4]"
