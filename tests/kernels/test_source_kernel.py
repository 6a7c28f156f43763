import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from sample_kernels import fill

import cudakit
from cudakit.bindings import driver
from cudakit.core import Kernel, LaunchConfig, NVRTCError, ObjectCode

TWO = "__global__ void one(int* p) { *p = 1; }\nnamespace n { __global__ void two(int* p) { *p = TWO; } }"


def result_of(kernel, *arguments, dtype=np.int32):
    out = cudakit.zeros(1, dtype)
    kernel[1, 1](out, *arguments)
    return out.to_numpy().item()


def test_each_form_of_subscript_launches(device, stream):
    out, config = cudakit.zeros(2, np.int32), LaunchConfig(grid=1, block=2)
    forms = [
        fill[1, 2],
        fill[(1, 1), [2]],
        fill[1, 2, stream],
        fill[1, 2, None, 64],
        fill[config, stream],
        fill[config],
    ]
    for value, prepared in enumerate(forms * 2):
        prepared(out, value)
        assert out.to_numpy().tolist() == [value, value]


def test_a_wrong_form_says_what_to_write():
    for attempt in (lambda: fill[1], lambda: fill[1, 1, None, 0, 0], lambda: fill(None, 1)):
        with pytest.raises(TypeError, match=r"kernel\[grid, block\]"):
            attempt()


def test_a_name_and_options_choose_among_kernels(device):
    assert result_of(cudakit.kernel(TWO, "two", define_macro="TWO=2")) == 2
    with pytest.raises(ValueError, match=r"2 kernels.*n::two"):
        result_of(cudakit.kernel(TWO, define_macro="TWO=2"))


def test_a_template_is_instantiated_by_its_name(device):
    source = "template <class T> __global__ void put(T* p, T value) { *p = value; }"
    assert result_of(cudakit.kernel(source, "put<double>"), 2, dtype=float) == 2


def test_a_path_is_a_file_beside_its_headers(device, tmp_path):
    folder = tmp_path / "my kernels"
    folder.mkdir()
    (folder / "value.h").write_text("#define VALUE 6\n")
    text = '// café\r\n#include "value.h"\r\n__global__ void k(int* p) { *p = VALUE; }\r\n'
    (folder / "k.cu").write_bytes(text.encode("utf-8-sig"))
    assert result_of(cudakit.kernel(folder / "k.cu")) == 6


def test_mistakes_in_making_one_need_no_device():
    with pytest.raises(ValueError, match=r"pathlib.Path\('k.cu'\)"):
        cudakit.kernel("k.cu")
    with pytest.raises(TypeError, match="fastmath"):
        cudakit.kernel(TWO, fastmath=True)
    with pytest.raises(TypeError, match="name must be a str, not dict"):
        cudakit.kernel(TWO, {"use_fast_math": True})


def test_a_compile_error_comes_at_the_first_launch(device):
    with pytest.raises(NVRTCError, match="oops"):
        cudakit.kernel("__global__ void k() { oops; }")[1, 1]()


def test_it_gives_the_core_objects_and_compiles_once(device):
    assert isinstance(fill.kernel, Kernel) and isinstance(fill.object_code, ObjectCode)
    assert fill.object_code is fill.object_code and fill.kernel is fill.object_code.get_kernel("fill")


def test_it_pickles(device):
    assert result_of(pickle.loads(pickle.dumps(fill)), 4) == 4


def test_a_pickle_in_format_1_still_runs(device):
    stored = Path(__file__).parent.parent / "core/compiler/stored/kernel-1.pickle"
    assert result_of(pickle.loads(stored.read_bytes())) == 2


def test_it_needs_no_current_context_and_leaves_none(device):
    def work():
        return result_of(fill, 8), int(driver.cuCtxGetCurrent()[1])

    with ThreadPoolExecutor(4) as pool:
        assert [each.result() for each in [pool.submit(work) for _ in range(8)]] == [(8, 0)] * 8


@pytest.mark.cpu
def test_it_runs_on_its_arrays_device(run_python):
    program = r"""
        import cudakit, numpy, pytest
        from cudakit.core import Device
        add = cudakit.kernel("__global__ void add(int* a, const int* b) { *a += *b + 1; }")
        with Device(1):
            far = cudakit.zeros(1, numpy.int32)
        Device(0).set_current()
        near = cudakit.zeros(1, numpy.int32)
        for array in (far, near, far):
            add[1, 1](array, array)
        add[1, 1](far.buffer, far.buffer)
        print(far.device.device_id, far.to_numpy(), near.to_numpy(), Device().device_id)
        with pytest.raises(cudakit.KernelArgumentError, match=r"argument 2 \(\w+\) is on device 1, which device 0"):
            add[1, 1](near, far)
    """
    assert run_python(program, CUDAKIT_CPU_DEVICES=2).stdout == "1 [7] [1] 0\n"
