"""The tuner's search, its results and its options."""

import os
import pty
import subprocess
import sys

import pytest
from tuning_scene import SLOW, SOURCE, N, add, counting, is_added, searches

import cudakit
from cudakit._tuning import store
from cudakit.core import CUDAError, NVRTCError

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_an_accumulating_kernel_runs_once_with_the_fastest_choice(x, y):
    tuned = cudakit.tune(delay=[SLOW, 0], block=[32, 64])(add)
    assert tuned.best is None and tuned.__name__ == "add"
    tuned(x, y)
    assert is_added(y) and tuned.best["delay"] == 0
    assert [row.choices for row in tuned.results] == [
        {"delay": d, "block": b} for d in (SLOW, 0) for b in (32, 64)
    ]
    assert tuned.results[0].runs <= 2 and tuned.results[0].time > tuned.results[2].time > 0
    tuned(x, y)
    assert is_added(y, 2)


def test_candidates_that_cannot_launch_are_dropped_with_their_reasons(x, y):
    tuned = cudakit.tune(shmem_size=[1 << 20, 0], block=[2048, 32])(add)
    tuned(x, y)
    assert is_added(y) and tuned.best == {"shmem_size": 0, "block": 32}
    assert "1024 KiB of shared memory is more than" in tuned.results[1].reason
    lines = str(tuned.results).splitlines()
    assert lines[0].split()[:3] == ["shmem_size", "block", "time"] and lines[1].split()[:2] == ["0", "32"]
    assert all(row.reason in str(tuned.results) for row in tuned.results[:3])
    assert tuned.results._repr_html_().count("<tr>") == 5 and "device&#x27;s" in tuned.results._repr_html_()


def test_the_plot_has_a_bar_for_each_candidate(x, y):
    pytest.importorskip("matplotlib").use("agg")
    tuned = cudakit.tune(block=[32, 64, 2048])(add)
    tuned(x, y)
    axes = tuned.results.plot()
    assert axes.get_yticklabels()[0].get_text() == f"block={tuned.best['block']}"
    assert [bar.get_width() > 0 for bar in axes.patches] == [True, True, False]


def test_when_all_fail_the_error_has_every_reason(x, y):
    def fails(x, y, shmem_size):
        add(x, y)
        add(x, y, shmem_size=shmem_size)

    with pytest.raises(RuntimeError, match=r"(?s)no candidate of fails ran.*1024 KiB.*2048 KiB"):
        cudakit.tune(shmem_size=[1 << 20, 2 << 20])(fails)(x, y)
    with pytest.raises(cudakit.KernelArgumentError, match="add"):
        cudakit.tune(block=[32, 64])(add)("x", y)
    assert is_added(y, 0) and not store.records()


TEMPLATE = """
template <int STEP> __global__ void add(const float* x, float* y) {
    static_assert(STEP > 0, "the step is too small");
    for (int i = threadIdx.x * STEP; i < (threadIdx.x + 1) * STEP; i++) y[i] += x[i];
}"""


def test_instances_are_compiled_ahead_even_with_no_cache(x, y, monkeypatch):
    monkeypatch.setenv("CUDAKIT_CACHE", "0")
    kernel = cudakit.kernel(TEMPLATE)

    @cudakit.tune(STEP=[0, 1, 4])
    def tuned(x, y, STEP):
        add(x, y)  # This part is run and undone each time that a compile stops the call.
        try:
            kernel[1, N // max(STEP, 1)](x, y, STEP=STEP)
        except NVRTCError:
            raise
        except Exception:
            pytest.fail("the postponement was caught")

    tuned(x, y)
    assert is_added(y, 2) and [bool(row.time) for row in tuned.results] == [False, True, True]
    assert (
        "does not compile" in tuned.results[0].reason and "the step is too small" in tuned.results[0].reason
    )
    assert not store.records()


def test_a_fault_names_the_candidate(device, run_python):
    program = f"""
        import cudakit
        ops = cudakit.module({SOURCE!r})
        cudakit.tune(bad=[0, 1])(lambda bad: ops.fault[1, 1](bad))()
    """
    assert f"{CUDAError.__name__}: <lambda> with bad=1: CUDA_ERROR" in run_python(program, check=False).stderr


def test_a_choice_that_the_caller_gives_is_not_tuned(x, y):
    tuned, calls = counting(add, block=[32, 64], delay=[0, 1])
    tuned(x, y, block=128)
    assert (
        {call["block"] for call in calls} == {128} and len(tuned.results) == 2 and tuned.best["block"] == 128
    )
    assert not searches(tuned, calls, x, y, block=16, delay=3) and tuned.best == {"block": 16, "delay": 3}
    assert not searches(tuned, calls, x, y, block=128) and tuned.best["block"] == 128
    assert is_added(y, 3)


def test_a_tuned_function_can_call_another(x, y):
    inner = cudakit.tune(block=[32, 64])(add)
    cudakit.tune(delay=[0, 1])(lambda delay: inner(x, y, delay=delay))()
    assert is_added(y)


def test_in_a_capture_it_takes_the_first_choice_or_the_stored_one(x, y, stream):
    def capture(tuned):
        with stream.capture() as graph:
            tuned(x, y)
        stream.wait(stream.device.default_stream)  # A graph does not wait for the arrays' stream.
        graph.launch(stream)
        stream.sync()

    tuned, calls = counting(add, delay=[SLOW, 0])
    with pytest.warns(RuntimeWarning, match=f"captured.*delay={SLOW}") as caught:
        capture(tuned)
    assert calls == [{"delay": SLOW}] and caught[0].filename == __file__
    assert searches(tuned, calls, x, y)
    tuned, calls = counting(add, delay=[SLOW, 0])
    capture(tuned)
    assert calls == [{"delay": 0}] and is_added(y, 3)


def test_a_long_search_shows_a_bar_on_a_terminal(device):
    program = "import cudakit, time; cudakit.tune(n=range(3))(lambda n: time.sleep(0.2))()"
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen([sys.executable, "-c", program], stderr=theirs, env=environment) as process:
        os.close(theirs)
        shown = b""
        try:
            while b"Tuning <lambda>: timing" not in shown:
                shown += os.read(ours, 1000)
        finally:
            process.kill()
            os.close(ours)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({}, TypeError, "values to try"),
        ({"block": 128}, TypeError, r"block=\[128\]"),
        ({"block": "ab"}, TypeError, "must be a list"),
        ({"block": []}, ValueError, "no choices"),
        ({"block": range(10**12)}, ValueError, "10,000"),
        ({"blocks": [1]}, TypeError, "no parameter named 'blocks'"),
        ({"block": [1], "key": "m"}, TypeError, "no parameter named 'm'"),
        ({"block": [1], "rtol": -1}, ValueError, "rtol"),
        ({"block": [1], "ignore": [3]}, TypeError, "names and arrays"),
    ],
    ids=lambda value: repr(value) if isinstance(value, dict) else None,
)
def test_bad_options_are_refused(options, error, words):
    with pytest.raises(error, match=words):
        cudakit.tune(**options)(add)
