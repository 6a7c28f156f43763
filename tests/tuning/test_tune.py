"""One module serves nearly all of these, since each compile for the CPU device takes a second."""

import dataclasses
import functools
import os
import pty
import shutil
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

import cudakit
from cudakit._tuning import search, store
from cudakit.cli import main
from cudakit.core import CUDAError, LaunchConfig, NVRTCError, launch

SOURCE = """
__global__ void add(const float* x, float* y, int n, float extra, int delay) {
    unsigned hash = 1;  // The loop needs a result: NVRTC 13.0 removes one that only counts, even in a volatile.
    for (int step = 0; threadIdx.x + blockIdx.x == 0 && step < delay; step++) hash = hash * hash + step;
    if (hash == 12345) y[0] = 0;
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += x[i] + extra;
}
__global__ void copy(float* x, float* y) { y[threadIdx.x] = x[threadIdx.x]; }
__global__ void append(int* count, int* items) { items[atomicAdd(count, 1)] = 7; }
__global__ void fault(int bad) { if (bad) __trap(); }
"""
N, SLOW = 100, 3_000_000
ops = cudakit.module(SOURCE)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(autouse=True)
def brief_and_forgetful(monkeypatch):
    monkeypatch.setattr(search, "_ROUNDS", search._ROUNDS[:2])
    store.clear()


@pytest.fixture
def x(device):
    return cudakit.to_device(np.arange(N, dtype="float32"))


@pytest.fixture
def y(device):
    return cudakit.to_device(np.ones(N, "float32"))


def add(x, y, *, block=32, extra=0.0, delay=0, n=N, shmem_size=0):
    ops.add.over(N, block=block, shmem_size=shmem_size)(x, y, n, extra, delay)


def is_added(y, times=1):
    return np.array_equal(y.to_numpy(), 1 + times * np.arange(N))


def counting(function, **options):
    """Returns the function tuned, and a list that gets each call's keywords."""
    calls = []

    def counted(*args, **kwargs):
        calls.append(kwargs)
        return function(*args, **kwargs)

    return cudakit.tune(**options)(counted), calls


def searches(tuned, calls, *args, **kwargs):
    calls.clear()
    tuned(*args, **kwargs)
    return len(calls) > 1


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


def test_aliased_and_overlapping_arguments_are_restored(x):
    cudakit.tune(block=[32, 64])(add)(x, x)
    assert np.array_equal(x.to_numpy(), 2 * np.arange(N))

    @cudakit.tune(block=[32, 64])
    def twice(low, high, block):
        for part in (low, high):
            ops.add.over(60, block=block)(part, part, 60, 0.0, 0)

    twice(x.buffer[: 4 * 60], x.buffer[4 * 40 :])
    assert np.array_equal(x.to_numpy(), np.arange(N) * np.repeat([4, 8, 4], [40, 20, 40]))


def test_arrays_are_restored_before_each_timed_run(device):
    count, items, seen = cudakit.zeros(1, "int32"), cudakit.zeros(1000, "int32"), set()

    @cudakit.tune(block=[1, 2])
    def append(count, items, block):
        seen.add(int(count.to_numpy()[0]))
        ops.append[2 // block, block](count, items)

    append(count, items)
    assert seen == {0} and items.to_numpy().sum() == 14


@dataclasses.dataclass
class State:
    arrays: dict


def test_arrays_in_containers_and_on_the_host_are_restored(x, y):
    @cudakit.tune(block=[32, 64])
    def step(state, counter, block):
        counter += 1
        state.arrays["y"][0].copy_from(state.arrays["y"][0].to_numpy() + np.arange(N))

    counter = np.zeros(3)
    step(State({"y": [y]}), counter[::-2])
    assert is_added(y) and counter.tolist() == [1, 0, 1]


class Layer:
    def __init__(self, total):
        self.arrays = [total]

    @cudakit.tune(extra=[0.0, 1.0], block=[32, 64])
    def forward(self, x, *, extra, block):
        add(x, self.arrays[0], extra=extra, block=block)


def test_what_only_a_launch_reveals_is_restored_and_compared(x, y):
    with pytest.warns(RuntimeWarning, match="y of add differs in 100 of 100"):
        Layer(y).forward(x)
    assert is_added(y) and Layer.forward.best["extra"] == 0


def test_a_core_launch_is_watched_too(x, y, stream):
    hidden = {"y": y}

    @cudakit.tune(block=[128, 256])
    def tuned(block):
        launch(stream, LaunchConfig(grid=1, block=block), ops.add.kernel, x, hidden["y"], N, 0.0, 0)

    tuned()
    assert is_added(y)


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


@pytest.mark.parametrize("after", [1, 2, 3, 5])
def test_ctrl_c_leaves_the_arrays_as_they_were(x, y, after):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it.
    hidden, interrupts = {"z": cudakit.to_device(np.ones(N, "float32"))}, [signal.SIGINT]

    def interrupted(x, y, block):
        add(x, y, block=block)
        add(x, hidden["z"])
        if len(calls) >= after and interrupts:  # A call that has yet to compile does not get this far.
            signal.raise_signal(interrupts.pop())

    tuned, calls = counting(interrupted, block=[32, 64])
    with pytest.raises(KeyboardInterrupt):
        tuned(x, y)
    assert is_added(y, 0) and is_added(hidden["z"], 0)
    tuned(x, y)
    assert is_added(y) and is_added(hidden["z"])


def test_a_fault_names_the_candidate(device, run_python):
    program = f"""
        import cudakit
        ops = cudakit.module({SOURCE!r})
        cudakit.tune(bad=[0, 1])(lambda bad: ops.fault[1, 1](bad))()
    """
    assert f"{CUDAError.__name__}: <lambda> with bad=1: CUDA_ERROR" in run_python(program, check=False).stderr


def test_the_key_has_dtypes_orders_rounded_sizes_and_what_is_not_a_number(device):
    tuned, calls = counting(lambda *args, **kwargs: None, block=[1, 2])
    ones = np.ones((4, 7))
    for args, is_new in [
        ((cudakit.empty(100), 1, "a"), True),
        ((cudakit.empty(128), 2.5, "a"), False),
        ((cudakit.empty(65), np.float32(3), "a"), False),
        ((cudakit.empty(129), 1, "a"), True),
        ((cudakit.empty(100, "int32"), 1, "a"), True),
        ((cudakit.empty(100), 1, "b"), True),
        ((cudakit.empty(100), True, "a"), True),
        ((cudakit.empty(100), False, "a"), True),
        ((cudakit.empty(100), 1, "a"), False),
        ((ones,), True),
        ((ones[:, :5],), False),
        ((np.asfortranarray(ones),), True),
        (([ones, 1], device.create_stream()), True),
        (([ones, 2], device.create_stream()), False),
    ]:
        assert searches(tuned, calls, *args) == is_new, args


def test_the_key_option_adds_exact_values_or_replaces_the_arguments(x, y):
    tuned, calls = counting(add, block=[32, 64], key=["n"])
    assert [searches(tuned, calls, x, y, n=n) for n in (5, 6, 5)] == [True, True, False]
    tuned, calls = counting(lambda x, n, block: None, block=[32, 64], key=lambda x, n: n % 2)
    assert [searches(tuned, calls, cudakit.empty(n), n) for n in (5, 6, 999)] == [True, True, False]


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


def test_a_second_process_does_not_search(device, run_python, capsys):
    program = f"""
        import cudakit
        ops, calls = cudakit.module({SOURCE!r}), []

        @cudakit.tune(delay=[{SLOW}, 0])
        def double(x, delay):
            calls.append(delay)
            ops.add[1, 4](x, x, 4, 0.0, delay)

        double(cudakit.zeros(4, "float32"))
        print(len(calls), double.best, double.results)
    """
    first, second = (run_python(program).stdout.partition(" ") for _ in range(2))
    assert int(first[0]) > 2 and second[0] == "1" and first[2] == second[2]
    main(["cache"])
    assert f"double(x=float32[4]) on {device.name}\n    delay=0: " in capsys.readouterr().out
    main(["cache", "clear", "--tuned"])
    assert capsys.readouterr().out.startswith("Removed 1 tuning result ") and not store.records()


def test_an_edited_kernel_is_searched_again(x, y, monkeypatch):
    def tuned_through(hidden):
        def twice(x, y, block):
            add(x, y)
            hidden["ops"].add.over(N, block=block)(x, y, N, 0.0, 0)

        return counting(twice, block=[32, 64])

    first, edited = (cudakit.module(f"{SOURCE}// version {number}") for number in (1, 2))
    modules = [first, first, edited, edited]
    assert [searches(*tuned_through({"ops": each}), x, y) for each in modules] == [True, False, True, False]
    assert is_added(y, 8)
    tuned, calls = counting(add, block=[32, 64])
    assert searches(tuned, calls, x, y)
    monkeypatch.setitem(globals(), "ops", edited)  # As in a notebook
    assert searches(tuned, calls, x, y) and not searches(tuned, calls, x, y)


def test_an_edited_header_changes_a_kernels_digest(tmp_path):
    from cudakit._tuning.code import digest_of

    (tmp_path / "k.cu").write_text('#include "n.h"\n__global__ void k(int* p) { *p = N; }')
    digests = []
    for value in (1, 2, 1):
        (tmp_path / "n.h").write_text(f"#define N {value}")
        digests.append(digest_of(cudakit.module(tmp_path / "k.cu")))
    assert digests[0] == digests[2] != digests[1]


@pytest.mark.parametrize(
    "damage",
    [lambda text: text[:50], lambda _: "[]", lambda text: text.replace(": 1,", ": 2,", 1)],
    ids=["cut short", "another shape", "a newer version"],
)
def test_a_damaged_or_newer_record_is_searched_again(x, y, damage):
    assert searches(*counting(add, block=[32, 64]), x, y)
    (path,) = Path(store.folder()).iterdir()
    path.write_text(damage(path.read_text()))
    assert searches(*counting(add, block=[32, 64]), x, y)
    assert not searches(*counting(add, block=[32, 64]), x, y)


def test_results_stored_in_format_1_still_open(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parent.parent / "core/compiler/stored/tuned-1", tmp_path / "tuned")
    monkeypatch.setenv("CUDAKIT_CACHE_DIR", str(tmp_path))
    (record,) = store.records()
    assert store.load(record.key) == record and record.key.arguments == "x=float32[128], y=float32[128]"
    assert record.rows[record.best][0] == "block=32" and "2048" in record.rows[1][2]


def test_a_folder_that_cannot_be_written_costs_only_a_warning(x, y, tmp_path, monkeypatch):
    add(x, y)
    (tmp_path / "tuned").touch()
    monkeypatch.setenv("CUDAKIT_CACHE_DIR", str(tmp_path))
    with pytest.warns(RuntimeWarning, match="cannot be stored"):
        cudakit.tune(block=[32, 64])(add)(x, y)
    assert is_added(y, 2)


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


def test_a_returned_count_is_compared_and_a_returned_choice_is_not(x):
    def count(x, threads, block):
        ops.append[1, threads](total := cudakit.zeros(1, "int32"), cudakit.zeros(8, "int32"))
        return int(total.to_numpy()[0]) + 100, block

    tuned = cudakit.tune(threads=[8, 7], block=[1, 2])(count)
    with pytest.warns(RuntimeWarning, match="it is 107, not 108"):
        assert tuned(x)[0] == 108
    assert [row.reason is None for row in tuned.results] == [True, True, False, False]


def test_a_returned_array_that_the_function_keeps_is_not_overwritten(x):
    hidden = {"table": cudakit.to_device(np.arange(N))}
    cudakit.tune(n=[1, 2])(lambda x, n: hidden["table"])(x)
    assert hidden["table"].to_numpy().tolist() == list(range(N))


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


def test_device_variables_are_restored_even_as_new_instances_move_them(device):
    module = cudakit.module("""
        __device__ int counts[2];
        __device__ int* cursor = counts + 1;
        __global__ void once() { *cursor += 1; }
        template <int N> __global__ void again() { *cursor += 10; }""")

    @cudakit.tune(N=[1, 2])
    def count(N):
        module.once[1, 1]()
        module.again[1, 1](N=N)

    count()
    assert module.variable("counts").to_numpy().tolist() == [0, 11]
    assert all(row.time for row in count.results)


def test_a_numpy_array_with_no_axes_is_restored(device):
    cudakit.tune(n=[1, 2])(lambda steps, n: np.add(steps, 1, out=steps))(steps := np.zeros(()))
    assert steps == 1


class Tile:
    def __init__(self, rows):
        self.rows = rows


@pytest.mark.parametrize(
    "choice",
    [Tile, lambda n: functools.partial(max, n), lambda n: lambda n=n: n, lambda n: ops.fault[n, 1]],
    ids=["a plain object", "a partial", "a lambda's default", "a prepared launch"],
)
def test_stored_results_do_not_serve_other_choices(device, choice):
    found = [
        searches(*counting(lambda option: None, option=[*map(choice, numbers)]))
        for numbers in ((1, 2), (1, 2), (2, 1))
    ]
    assert found == [True, False, True]


def test_functions_among_the_arguments_are_told_apart(device):
    def using(kernel):
        return lambda: kernel

    tuned, calls = counting(lambda operation, block: None, block=[1, 2])
    operations = [
        np.sin,
        np.cos,
        min,
        max,
        using(ops.add),
        using(ops.copy),
        *map(functools.partial, (min, max)),
    ]
    assert all(searches(tuned, calls, each) for each in operations)
    assert not any(searches(tuned, calls, each) for each in (*operations, using(ops.add)))


def test_edited_options_and_constants_are_searched_again(x, y, monkeypatch):
    def tuned_through(hidden):
        return counting(lambda y, block: hidden["ops"].copy[1, N](x, y), block=[32, 64])

    modules = [cudakit.module(SOURCE, define_macro=f"VERSION={number}") for number in (1, 1, 2)]
    assert [searches(*tuned_through({"ops": each}), y) for each in modules] == [True, False, True]
    monkeypatch.setitem(globals(), "N", N - 1)
    assert searches(*tuned_through({"ops": modules[0]}), y)
