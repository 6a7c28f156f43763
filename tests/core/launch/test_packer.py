"""The packer's bytes, with no device. Expected values come from NumPy and ctypes."""

import ctypes
import enum
import warnings

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cudakit import KernelArgumentError, KernelArgumentWarning
from cudakit.core import Buffer
from cudakit.core._compiler.signature import Parameter
from cudakit.core._launch.packer import Plan

pytestmark = pytest.mark.filterwarnings("error")

ADDRESS = 1 << 40
INT = Parameter("integer", 4, "int")
SIZE = Parameter("integer", 8, "unsigned long")
LONG = Parameter("integer", 8, "long long")
FLOAT = Parameter("float", 4, "float")
DOUBLE = Parameter("float", 8, "double")
HALF = Parameter("half", 2, "__half")
BFLOAT = Parameter("bfloat16", 2, "__nv_bfloat16")
BOOL = Parameter("bool", 1, "bool")
FLOAT2 = Parameter("named", 8, "float2")
DOUBLE2 = Parameter("named", 16, "double2")
FLOAT3 = Parameter("named", 12, "float3")
COMPLEX = Parameter("named", 8, "cuda::std::complex<float>")
REFERENCE = Parameter("pointer", 8, "const int&", "int", True)
ENUM = Parameter("named", 4, "Mode")
RECORD = Parameter("named", 12, "Point")


def pointer(pointee, is_const=False):
    return Parameter("pointer", 8, f"{'const ' * is_const}{pointee}*", pointee, is_const)


def unknown(size):
    return Parameter("unknown", size)


def packed(parameters, *values):
    """Packs twice, since the plan learns from the first time."""
    plan, results = Plan("k", parameters), []
    for _ in range(2):
        arguments = plan.pack(values)
        addresses = (ctypes.c_void_p * len(values)).from_address(arguments.address)
        results.append(
            [ctypes.string_at(at, each.size) for at, each in zip(addresses, parameters, strict=True)]
        )
    assert results[0] == results[1]
    return results[0]


def one(parameter, value):
    return packed([parameter], value)[0]


class Point(ctypes.Structure):
    _fields_ = (("x", ctypes.c_float), ("y", ctypes.c_float), ("id", ctypes.c_int))


class SwappedPoint(ctypes.BigEndianStructure):
    _fields_ = Point._fields_


class Mode(enum.IntEnum):
    FAST = 7


POINT = np.array((1.5, 2.5, 3), dtype=[("x", "f4"), ("y", "f4"), ("id", "i4")])


@given(st.sampled_from([1, 2, 4, 8, 16]), st.integers(0, 129), st.integers(-2, 2), st.booleans())
def test_an_integer_fits_if_either_signedness_holds_it(size, power, nudge, is_negative):
    for bits in (power, 8 * size, 8 * size - 1):
        value = (-1) ** is_negative * 2**bits + nudge
        parameter = Parameter("integer", size, "T")
        if -(2 ** (8 * size - 1)) <= value < 2 ** (8 * size):
            with warnings.catch_warnings(record=True, action="always") as caught:
                assert int.from_bytes(one(parameter, value), "little") == value % 2 ** (8 * size)
            assert len(caught) == (value >= 2 ** (8 * size - 1))
        else:
            with pytest.raises(KernelArgumentError, match="out of range for T"):
                one(parameter, value)


@given(st.floats(allow_nan=False) | st.floats(-7e4, 7e4) | st.integers(-(2**40), 2**40))
@pytest.mark.parametrize(
    ("parameter", "dtype"), [(FLOAT, np.float32), (DOUBLE, np.float64), (HALF, np.float16)]
)
def test_a_number_is_rounded_as_numpy_rounds_it(parameter, dtype, value):
    with np.errstate(over="ignore"):
        expected = dtype(float(value))
    if np.isinf(expected) and np.isfinite(value):
        with pytest.raises(KernelArgumentError, match="out of range"):
            one(parameter, value)
    else:
        assert one(parameter, value) == expected.tobytes()


@given(st.floats(-(2.0**127), 2.0**127, width=32) | st.sampled_from([float("inf"), 1.00390625, 1.01171875]))
def test_bfloat16_rounds_to_even(value):
    assert one(BFLOAT, value) == np.array(value, np.float32).astype(ml_dtypes.bfloat16).tobytes()


@given(st.floats(-448, 448, width=32) | st.floats(-(2.0**-5), 2.0**-5, width=32) | st.integers(-448, 448))
@pytest.mark.parametrize(("spelling", "dtype"), [("e4m3", "float8_e4m3fn"), ("e5m2", "float8_e5m2")])
def test_an_8_bit_float_rounds_to_even(spelling, dtype, value):
    expected = np.array(value, np.float32).astype(getattr(ml_dtypes, dtype))
    assert one(Parameter("named", 1, f"__nv_fp8_{spelling}"), value) == expected.tobytes()


@pytest.mark.parametrize("value", [1, 2.0**-127, 2.0**127, 0.3, 5, 7.0, float("nan")])
def test_a_scale_is_the_nearest_power_of_two(value):
    expected = np.array(value, np.float64).astype(ml_dtypes.float8_e8m0fnu)
    assert one(Parameter("named", 1, "__nv_fp8_e8m0"), value) == expected.tobytes()


@given(
    st.lists(st.sampled_from([np.int8, np.uint16, np.int32, np.int64, np.float32, np.float64]), max_size=40)
)
def test_neighbouring_arguments_do_not_overwrite_each_other(dtypes):
    expected = [np.array(-number).astype(dtype) for number, dtype in enumerate(dtypes)]
    parameters = [
        Parameter("float" if each.dtype.kind == "f" else "integer", each.nbytes, "T") for each in expected
    ]
    assert packed(parameters, *(-number for number in range(len(dtypes)))) == [x.tobytes() for x in expected]


@pytest.mark.parametrize(
    ("parameter", "value", "expected"),
    [
        (FLOAT, 3, np.float32(3)),
        (FLOAT, np.float64(3), np.float32(3)),
        (FLOAT, np.int32(3), np.float32(3)),
        (FLOAT, np.array(3.0), np.float32(3)),
        (FLOAT, ml_dtypes.bfloat16(3), np.float32(3)),
        (FLOAT, float("nan"), np.float32("nan")),
        (FLOAT, ctypes.c_double(3), np.float32(3)),
        (DOUBLE, np.float32(3), np.float64(3)),
        (DOUBLE, 2**70, np.float64(2**70)),
        (LONG, np.int32(-3), np.int64(-3)),
        (LONG, ctypes.c_uint8(200), np.int64(200)),
        (INT, np.uint32(5), np.int32(5)),
        (SIZE, np.int64(5), np.uint64(5)),
        (SIZE, 2**64 - 1, np.uint64(2**64 - 1)),
        (Parameter("integer", 4), 2**32 - 1, np.int32(-1)),
        (Parameter("integer", 1, "char"), 200, np.uint8(200)),
        (INT, ctypes.c_int.__ctype_be__(5), np.int32(5)),
        (INT, np.int64(5), np.int32(5)),
        (INT, True, np.int32(1)),
        (INT, Mode.FAST, np.int32(7)),
        (BOOL, True, np.True_),
        (BOOL, np.False_, np.False_),
        (BOOL, 4, np.True_),
        (HALF, np.float16(1.5), np.float16(1.5)),
        (HALF, np.float32(1.5), np.float16(1.5)),
        (BFLOAT, np.uint16(0x3FC0), np.array(1.5, ml_dtypes.bfloat16)),
        (BFLOAT, np.float16(1.5), np.array(1.5, ml_dtypes.bfloat16)),
        (BFLOAT, ml_dtypes.bfloat16(1.5), np.array(1.5, ml_dtypes.bfloat16)),
        (DOUBLE2, 1 + 2j, np.complex128(1 + 2j)),
        (FLOAT2, 1 + 2j, np.complex64(1 + 2j)),
        (FLOAT2, np.complex64(1 + 2j), np.complex64(1 + 2j)),
        (Parameter("named", 4, "__half2"), np.uint32(0x3C003C00), np.float16([1, 1])),
        *((COMPLEX, two, np.complex64(2)) for two in (2, 2.0, np.float64(2), np.float32(2), np.int64(2))),
        (COMPLEX, np.complex128(1 + 2j), np.complex64(1 + 2j)),
        (COMPLEX, True, np.complex64(1)),
        (Parameter("named", 16, "thrust::complex<double>"), np.complex64(1j), np.complex128(1j)),
        (DOUBLE2, np.complex64(1j), np.complex128(1j)),
        (Parameter("named", 4, "float1"), 3, np.float32(3)),
        (Parameter("named", 1, "__nv_fp8_e4m3"), np.uint8(7), np.uint8(7)),
        (Parameter("named", 1, "__nv_fp8_e4m3"), ml_dtypes.float8_e5m2(3), ml_dtypes.float8_e4m3fn(3)),
        *((FLOAT3, each, np.float32([1, 2, 3])) for each in ((1, 2, 3.0), [1, 2, 3], np.arange(1.0, 4))),
        (FLOAT3, {"z": 3, "y": 2, "x": 1}, np.float32([1, 2, 3])),
        (Parameter("named", 4, "uchar4"), (1, 2, 3, 255), np.uint8([1, 2, 3, 255])),
        (Parameter("named", 4, "__half2"), (1, 2.5), np.float16([1, 2.5])),
        (Parameter("named", 12, "dim3"), (1, 2, 3), np.uint32([1, 2, 3])),
        (RECORD, POINT.astype(POINT.dtype.newbyteorder()), POINT),
        (RECORD, POINT.astype(POINT.dtype.newbyteorder())[()], POINT),
        (RECORD, np.array(([1, 2, 3],), [("v", ">f4", 3)]), np.float32([1, 2, 3])),
        (RECORD, SwappedPoint(1.5, 2.5, 3), POINT),
        (REFERENCE, ADDRESS, np.uint64(ADDRESS)),
        (pointer("CUstream_st"), 2, np.uint64(2)),
        (pointer("float"), np.intp(0), np.uint64(0)),
        (ENUM, Mode.FAST, np.int32(7)),
        (ENUM, np.int64(7), np.int32(7)),
        (RECORD, Point(1.5, 2.5, 3), POINT),
        (RECORD, POINT, POINT),
        (RECORD, POINT[()], POINT),
        (RECORD, POINT.reshape(1), POINT),
        (RECORD, POINT.tobytes(), POINT),
        (pointer("float"), None, np.uint64(0)),
        (pointer("float"), 2**63 + 8, np.uint64(2**63 + 8)),
        (pointer("float"), ctypes.c_void_p(ADDRESS), np.uint64(ADDRESS)),
        (pointer("float"), ctypes.c_void_p(), np.uint64(0)),
        (pointer("float"), np.intp(ADDRESS), np.uint64(ADDRESS)),
        (pointer("float"), Buffer.from_handle(64, 4), np.uint64(64)),
        (LONG, Buffer.from_handle(64, 4), np.uint64(64)),
        (Parameter("named", 8, "Span"), Buffer.from_handle(64, 4), np.uint64(64)),
        (unknown(4), 3, np.int32(3)),
        (unknown(4), 3.0, np.float32(3)),
        (unknown(8), 3.0, np.float64(3)),
        (unknown(8), None, np.uint64(0)),
        (unknown(8), np.complex64(1j), np.complex64(1j)),
        (Parameter("integer", 1), np.True_, np.True_),
    ],
)
def test_a_value_arrives_as_the_parameters_type(parameter, value, expected):
    assert one(parameter, value) == expected.tobytes()


def test_a_handle_of_the_bindings_is_an_address():
    from cudakit.bindings.driver import CUdeviceptr

    assert one(pointer("void"), CUdeviceptr(ADDRESS)) == np.uint64(ADDRESS).tobytes()


def misaligned():
    return np.zeros(64, np.float32)[1:9]


def read_only():
    return np.broadcast_to(np.zeros(4, np.float32), (4,))


@pytest.mark.parametrize(
    ("parameter", "value", "words"),
    [
        (INT, 3.5, "is the float 3.5, but the parameter is int"),
        (INT, np.float32(3), "is the float 3.0, but the parameter is int"),
        (INT, 2**32 + 3, "is 4294967299, which is out of range for int"),
        pytest.param(INT, 10**5000, "is a huge integer", id="huge"),
        (INT, np.int64(2**40), "out of range"),
        (INT, None, "is None, but"),
        (INT, "3", "is a str, but"),
        (INT, np.zeros(3, np.int32), "is an array"),
        (LONG, np.zeros(3, np.int64), "is an array"),
        (INT, Buffer.from_handle(64, 4), "is a Buffer, but"),
        (DOUBLE, Buffer.from_handle(64, 4), "is a Buffer, but"),
        (FLOAT, 1j, "is the complex"),
        (BOOL, 0.5, "is the float"),
        (ENUM, 1.0, "is the float"),
        (RECORD, 1, r"Point \(12 bytes\)"),
        (RECORD, b"short", "of 5 bytes"),
        (DOUBLE2, np.float64(1), "of 8 bytes"),
        (COMPLEX, 1e40, "out of range"),
        (Parameter("named", 1, "__nv_fp8_e4m3"), 465, "out of range"),
        (Parameter("named", 1, "__nv_fp8_e8m0"), 0, "out of range"),
        (FLOAT3, (1, 2), "has 2 items, but float3 has 3"),
        (FLOAT3, (1, 2, "3"), r"\(\.z\) is a str"),
        (RECORD, {"x": 1}, "is a dict"),
        *((REFERENCE, each, "not an address") for each in (5, 0, -1, np.int64(5), np.int32(5))),
        (REFERENCE, None, "is None"),
        (pointer("float*"), np.zeros(4, np.float32), "pass a list of arrays"),
        (pointer("float*"), [np.zeros(4)], r"\[0\]\) is a float64 array"),
        (pointer("float4"), np.zeros(4), "is a float64 array"),
        (pointer("int4"), np.zeros(4, np.int64), "is an int64 array"),
        (pointer("float[4]"), np.zeros((2, 4)), "is a float64 array, not float32"),
        (pointer("float"), 1.0, r"is the float 1.0, but the parameter is float\*"),
        (pointer("float"), np.float64(1), "is the float"),
        (pointer("float"), True, "is the bool True"),
        (pointer("float"), [1.0], "is a list"),
        (pointer("float"), np.zeros(4), "is a float64 array, not float32"),
        (pointer("float"), np.zeros(4, ">f4"), "not float32"),
        (pointer("float"), np.zeros(4, np.complex64), "is a complex64 array"),
        (pointer("int"), np.zeros(4, np.int64), "is an int64 array, not int32"),
        (pointer("__half"), np.zeros(4, ml_dtypes.bfloat16), "is a bfloat16 array, not float16"),
        (pointer("void"), np.zeros(4, object), "Python objects"),
        (pointer("float"), np.zeros((2, 3), np.float32).T, r"not C-contiguous.*contiguous\(\)"),
        (pointer("float"), read_only(), "is read-only"),
        (pointer("float4"), misaligned(), "not aligned to the 16 bytes"),
    ],
)
def test_a_mistake_is_named(parameter, value, words):
    with pytest.raises(KernelArgumentError, match=rf"k\(int, .*\): argument 2 .*{words}"):
        packed([INT, parameter], 0, value)


@pytest.mark.parametrize(
    ("parameter", "array"),
    [
        (pointer("unsigned int"), np.zeros(4, np.int32)),
        (pointer("unsigned long"), np.zeros(4, np.int64)),
        (pointer("void"), np.zeros(4)),
        (pointer("char"), np.zeros(4)),
        (pointer("unsigned char"), np.zeros(4, bool)),
        (pointer("uint4"), np.zeros(8, ml_dtypes.bfloat16)),
        (pointer("float4"), np.zeros(8, ml_dtypes.bfloat16)),
        (pointer("uint2"), np.zeros(8, np.int8)),
        (pointer("int4"), np.zeros(8, np.float32)),
        (pointer("Point"), POINT.reshape(1)),
        (pointer("float*"), np.zeros(4, np.uint64)),
        (pointer("float", is_const=True), read_only()),
        (pointer("float"), np.zeros((1, 3), np.float32).T),
        (pointer("float"), np.zeros((0, 3), np.float32).T),
        (pointer("float"), np.zeros((), np.float32)),
        (pointer("float4"), np.zeros(8, np.float32)),
        (pointer("float[2][4]"), np.zeros((3, 2, 4), np.float32)),
        (pointer("float3"), np.zeros(2, "f4,f4,f4")),
        (pointer("float2"), np.zeros(4, np.complex64)),
        (pointer("__half2"), np.zeros(4, np.float16)),
        (pointer("cuda::std::complex<double>"), np.zeros(4, np.complex128)),
        (pointer("__nv_fp8_e4m3"), np.zeros(4, ml_dtypes.float8_e4m3fn)),
        (Parameter("integer", 8), np.zeros(4)),
    ],
)
def test_a_fitting_array_gives_its_address(parameter, array):
    assert one(parameter, array) == np.uint64(array.ctypes.data).tobytes()


BYTES = np.zeros(4, np.float32)


@pytest.mark.parametrize(
    ("parameter", "right", "suspect", "expected", "words"),
    [
        (INT, 3, 3_000_000_000, np.uint32(3_000_000_000), "the kernel gets -1294967296"),
        (SIZE, 3, -1, np.int64(-1), "the kernel gets 18446744073709551615"),
        (LONG, 3, 2**63, np.uint64(2**63), "long long cannot hold"),
        (SIZE, np.int64(3), np.int64(-1), np.int64(-1), "cannot hold"),
        (SIZE, np.int32(3), np.int32(-1), np.int64(-1), "cannot hold"),
        (INT, ctypes.c_uint(3), ctypes.c_uint(2**31), np.uint32(2**31), "cannot hold"),
        (FLOAT2, 1j, 1.0, np.float64(1), "Pass a tuple"),
        (FLOAT2, np.complex64(1), np.float64(1), np.float64(1), "Pass a tuple"),
        (Parameter("named", 8, "uint2"), np.uint64(7), 2**32 + 7, np.uint32([7, 1]), "Pass a tuple"),
        (Parameter("named", 16, "float4"), bytes(16), 1j, np.complex128(1j), "Pass a tuple"),
        (Parameter("named", 8, "Pair"), bytes(8), 3.0, np.float64(3), "Pass a tuple"),
        (pointer("float"), ADDRESS, 256, np.uint64(256), "not an address"),
        (pointer("float"), np.intp(ADDRESS), np.intp(256), np.uint64(256), "not an address"),
        (pointer("unsigned char"), BYTES.view("u1"), BYTES, np.uint64(BYTES.ctypes.data), "sees its bytes"),
    ],
)
def test_a_suspect_value_is_passed_with_one_warning(parameter, right, suspect, expected, words):
    plan = Plan("k", [parameter._replace(name="n")])
    plan.pack((right,))
    for _ in range(2):  # As an error, it is raised every time.
        with pytest.raises(KernelArgumentWarning):
            plan.pack((suspect,))
    with pytest.warns(KernelArgumentWarning, match=rf"argument 1 \(n\) .*{words}") as caught:
        results = [plan.pack((suspect,)) for _ in range(3)]
    assert [each.filename for each in caught] == [__file__]
    for each in results:
        at = ctypes.c_void_p.from_address(each.address).value
        assert ctypes.string_at(at, parameter.size) == expected.tobytes()


def test_what_a_plan_has_learnt_does_not_let_a_mistake_through():
    plan = Plan("k", [RECORD, pointer("float")])
    plan.pack((bytes(12), np.zeros(1, np.float32)))
    with pytest.raises(KernelArgumentError, match="argument 1"):
        plan.pack((bytes(16), None))
    with pytest.raises(KernelArgumentError, match="argument 2"):
        plan.pack((bytes(12), np.zeros(1)))


@pytest.mark.parametrize("count", [1, 3])
def test_the_count_must_match(count):
    with pytest.raises(KernelArgumentError, match=rf"k\(int, float\) takes 2 arguments, not {count}"):
        Plan("k", [INT, FLOAT]).pack((0,) * count)


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32", "int64", "float32", "float64"])
def test_each_numpy_scalar_of_a_remembered_type_gives_its_own_bits(dtype):
    size = np.dtype(dtype).itemsize
    plan = Plan("k", [Parameter("unknown")._replace(size=size)])
    for value in np.array([1, -2, 100], dtype):
        packed = plan.pack((value,))
        assert ctypes.string_at(ctypes.c_void_p.from_address(packed.address).value, size) == value.tobytes()
