"""The tuner drops candidates whose results differ from the first one's."""

import warnings

import numpy as np
import pytest
from tuning_scene import SLOW, N, add, is_added, ops

import cudakit

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_a_fast_candidate_that_is_wrong_is_dropped(x, y):
    tuned = cudakit.tune(n=[N, N - 1])(lambda x, y, n: add(x, y, n=n, delay=SLOW * (n == N)))
    with pytest.warns(RuntimeWarning, match=r"n=99 is dropped.*at \[99\] it is 1.0, not 100.0") as caught:
        tuned(x, y)
    assert caught[0].filename == __file__
    assert is_added(y) and tuned.best == {"n": N} and tuned.results[1].time is None


def test_an_output_that_holds_the_answer_already_does_not_hide_a_wrong_candidate(x, y):
    tuned = cudakit.tune(threads=[N, N // 2, N])(lambda x, y, threads: ops.copy[1, threads](x, y))
    ops.copy[1, N](x, y)
    with pytest.warns(RuntimeWarning, match="threads=50 is dropped") as caught:
        tuned(x, y)
    assert len(caught) == 1 and x.to_numpy().tolist() == y.to_numpy().tolist() == list(range(N))


def test_a_returned_array_is_compared(x):
    @cudakit.tune(extra=[0.0, 1.0], block=[32, 64])
    def fresh(x, extra, block):
        add(x, out := cudakit.to_device(np.ones(N, "float32")), extra=extra, block=block)
        return out

    with pytest.warns(RuntimeWarning, match="the result differs"):
        assert is_added(fresh(x))
    assert [row.reason is None for row in fresh.results] == [True, True, False, False]


@pytest.mark.parametrize(
    ("extra", "options", "is_kept"),
    [
        (1e-5, {}, True),
        (1e-5, {"rtol": 0, "atol": 0}, False),
        (0.5, {"atol": 0.6}, True),
        (0.5, {"ignore": "y"}, True),
        (np.nan, {}, False),
        (np.inf, {}, False),
    ],
    ids=["rounding", "no tolerance", "a wide atol", "ignored", "a NaN", "an infinity"],
)
def test_the_options_decide_what_differs(x, y, extra, options, is_kept):
    tuned = cudakit.tune(extra=[0.0, extra], **options)(add)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        tuned(x, y)
    assert (tuned.results[1].reason is None, not caught) == (is_kept, is_kept)
    assert y.to_numpy()[0] < 1.6


def test_nans_in_the_same_places_agree(y):
    tuned = cudakit.tune(extra=[0.0, 1e-5])(add)
    tuned(cudakit.to_device(np.float32([np.nan, np.inf] * 10 + [1] * 80)), y)
    assert not any(row.reason for row in tuned.results)


def test_a_buffer_is_compared_as_the_kernels_type(x, y):
    tuned = cudakit.tune(extra=[0.0, 1e-5])(add)
    tuned(x.buffer, y.buffer)
    assert not any(row.reason for row in tuned.results)


def test_a_baseline_that_differs_from_itself_is_not_compared(x, y):
    extras = iter(range(10**6))
    tuned = cudakit.tune(block=[32, 64])(lambda y, block: add(x, y, extra=float(next(extras)), block=block))
    with pytest.warns(RuntimeWarning, match="different results from run to run") as caught:
        tuned(y)
    assert len(caught) == 1 and all(row.time for row in tuned.results)


def test_a_returned_count_is_compared_and_a_returned_choice_is_not(x):
    def count(x, threads, block):
        ops.append[1, threads](total := cudakit.zeros(1, "int32"), cudakit.zeros(8, "int32"))
        return int(total.to_numpy()[0]) + 100, block

    tuned = cudakit.tune(threads=[8, 7], block=[1, 2])(count)
    with pytest.warns(RuntimeWarning, match="it is 107, not 108"):
        assert tuned(x)[0] == 108
    assert [row.reason is None for row in tuned.results] == [True, True, False, False]


ANSWERED = """
__global__ void indices(int* out) { out[threadIdx.x] = threadIdx.x + 1; }
__global__ void both(const float* x, float* y, float* total) {
    y[threadIdx.x] = x[threadIdx.x];
    if (!threadIdx.x) ++*total;
}
"""


@pytest.mark.parametrize("output", ["integers", "one of two"])
def test_other_outputs_that_hold_the_answer_do_not_hide_a_wrong_candidate(x, y, output):
    module, out, total = cudakit.module(ANSWERED), cudakit.zeros(N, "int32"), cudakit.zeros(1, "float32")
    kernel, arguments = (module.indices, [out]) if output == "integers" else (module.both, [x, y, total])
    kernel[1, N](*arguments)
    tuned = cudakit.tune(threads=[N, N // 2])(lambda *arguments, threads: kernel[1, threads](*arguments))
    with pytest.warns(RuntimeWarning, match="threads=50 is dropped"):
        tuned(*arguments)
