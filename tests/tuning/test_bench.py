import time
import timeit

import numpy as np
import pytest

import cudakit
from cudakit import cpu
from cudakit._tuning.bench import Timing, _throttling
from cudakit.bindings import nvml

SPIN = r"""
__device__ unsigned long long now() {
    unsigned long long time;
    asm volatile("mov.u64 %0, %globaltimer;" : "=l"(time));
    return time;
}
__global__ void spin(unsigned long long nanoseconds) {
    for (auto start = now(); now() - start < nanoseconds;) {}
}"""
MILLISECOND = 1_000_000


def is_about_a_millisecond(timing):
    """Other processes can share the GPU, so this only tells it from none and from the host's delay."""
    return 0.9e-3 < timing.minimum < 8e-3


def test_it_calls_the_function_and_gives_seconds(device):
    calls = []
    timing = cudakit.bench(lambda: calls.append(cudakit.zeros(1000, "float32")), bytes=4000, flops=1000)
    assert 3 <= len(timing.samples) < len(calls)
    assert 0 < timing.minimum <= timing.median < 1 and timing.spread >= 0
    assert "\n" not in str(timing) and "B/s" in str(timing) and "FLOP/s" in str(timing)


def test_its_line_has_the_rates_and_the_throttling():
    samples = (1e-4, 2e-4, 2e-4, 3e-4, 9e-4)
    timing = Timing(samples, 4e8, 1e10, ("power",), 4e12)
    assert timing.spread == pytest.approx(np.subtract(*np.percentile(samples, [75, 25])))
    assert str(timing) == (
        "200 µs (minimum 100 µs, spread 100 µs, 5 runs), 2.00 TB/s (50% of peak), 50.0 TFLOP/s, throttled by power"
    )


@pytest.mark.cpu
def test_the_cpu_device_is_timed_on_the_host():
    timing = cudakit.bench(lambda: time.sleep(0.005))
    assert timing.minimum >= 0.005 and timing.is_host_time and "CPU device" in str(timing)


@pytest.mark.gpu
def test_the_hosts_time_is_left_out(device):
    spin = cudakit.kernel(SPIN)[1, 1]
    timing = cudakit.bench(lambda: (time.sleep(0.02), spin(MILLISECOND)))
    assert is_about_a_millisecond(timing) and not timing.is_host_time


@pytest.mark.gpu
def test_a_function_that_waits_is_timed_on_the_host(device):
    spin = cudakit.kernel(SPIN)[1, 1]
    timing = cudakit.bench(lambda: (spin(MILLISECOND), device.sync()))
    assert timing.minimum > 0.9e-3 and timing.is_host_time and "waits for the GPU" in str(timing)


@pytest.mark.gpu
def test_it_finds_the_streams_of_the_launches(device, stream):
    spin, other = cudakit.kernel(SPIN), device.create_stream()
    assert is_about_a_millisecond(cudakit.bench(lambda: spin[1, 1, stream](MILLISECOND)))
    assert is_about_a_millisecond(
        cudakit.bench(lambda: (spin[1, 1, stream](1), spin[1, 1, other](MILLISECOND)))
    )
    fresh = cudakit.bench(lambda: spin[1, 1, device.create_stream()](MILLISECOND))
    assert fresh.minimum > 0.9e-3 and fresh.is_host_time


@pytest.mark.gpu
def test_it_times_a_graph_on_the_stream_given(stream):
    spin = cudakit.kernel(SPIN)
    with stream.capture() as graph:
        spin[1, 1](MILLISECOND)
    assert is_about_a_millisecond(cudakit.bench(lambda: graph.launch(stream), stream=stream))


@pytest.mark.gpu
def test_it_times_torch_and_cupy_on_their_current_streams(torch, cupy):
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.ones(1 << 26, device="cuda")
        timing = cudakit.bench(lambda: x * 2, bytes=2 * x.nbytes)
    assert timing.minimum > 2 * x.nbytes / 20e12 and "of peak" in str(timing) and not timing.is_host_time
    with cupy.cuda.Stream(non_blocking=True):
        y = cupy.ones(1 << 26, "float32")
        assert cudakit.bench(lambda: y * 2).minimum > 2 * y.nbytes / 20e12


def test_an_error_in_the_function_leaves_the_device_free(device):
    calls = iter(range(5))
    with pytest.raises(StopIteration):
        cudakit.bench(lambda: next(calls))
    assert not cudakit.zeros(1).to_numpy()


def test_it_refuses_to_spoil_a_capture(stream):
    with stream.capture(), pytest.raises(RuntimeError, match="captured"):
        cudakit.bench(lambda: None)


@pytest.mark.parametrize(
    ("function", "options", "error"),
    [(None, {}, TypeError), (int, {"bytes": "4"}, TypeError), (int, {"flops": -1}, ValueError)],
    ids=["no function", "bytes as text", "negative flops"],
)
def test_bad_arguments_are_refused(function, options, error):
    with pytest.raises(error, match=next(iter(options), "lambda")):
        cudakit.bench(function, **options)


def test_it_waits_for_the_arrays_that_a_jax_function_returns(device):
    jax = pytest.importorskip("jax")
    x = jax.numpy.ones((4096, 4096) if not cpu.is_selected() else (256, 256))
    function = jax.jit(lambda x: {"product": x @ x @ x})
    timing = cudakit.bench(lambda: function(x))
    waited = timeit.repeat(lambda: jax.block_until_ready(function(x)), number=1, repeat=5)
    assert timing.is_host_time and timing.median > min(waited) / 4
    assert cpu.is_selected() or "JAX" in str(timing)


@pytest.mark.gpu
def test_work_on_a_stream_that_it_cannot_know_is_not_timed_as_nothing(stream):
    spin = cudakit.kernel(SPIN)
    with stream.capture() as graph:
        spin[1, 1](20 * MILLISECOND)
    timing = cudakit.bench(lambda: graph.launch(stream))
    assert timing.minimum > 19e-3 and "another stream" in str(timing)


@pytest.mark.parametrize(
    ("bits", "expected"),
    # The bits are those of nvmlClocksEventReason* and nvmlClocksThrottleReason* in nvml.h.
    [(0x1, ()), (0x4, ("power",)), (0x4 | 0x20 | 0x40, ("power", "heat")), (0x8, ("a hardware slowdown",))],
    ids=["idle", "a power cap", "power and heat", "a hardware slowdown"],
)
def test_it_reports_the_throttling_that_nvml_gives(device, monkeypatch, bits, expected):
    from cudakit.core.system import _nvml

    monkeypatch.setattr(_nvml, "_start", lambda pid: None)
    monkeypatch.setattr(nvml, "device_get_handle_by_uuid", lambda uuid: 1)
    monkeypatch.setattr(nvml, "device_get_current_clocks_event_reasons", lambda handle: bits)
    assert _throttling(0) == expected
    if not cpu.is_selected():
        assert (f"throttled by {' and '.join(expected)}" in str(cudakit.bench(int))) == bool(expected)


def test_the_first_timing_does_not_import_numpy(device, run_python):
    assert (
        run_python("import cudakit, sys; cudakit.bench(int); print('numpy' in sys.modules)").stdout
        == "False\n"
    )
