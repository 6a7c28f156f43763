"""A program cannot tell a plain launch from one through a kept graph. Each test runs on both routes."""

import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from sample_kernels import stalled

import cudakit
from cudakit.core import CUDAError, LaunchConfig, Program, Stream, launch
from cudakit.core._launch import routes

STEP = "__global__ void step(unsigned* x, unsigned value) { if (!blockIdx.x) *x = *x * 31 + value; }"
SPIN = "__device__ void spin(long long n) { for (long long start = clock64(); clock64() - start < n;) {} }\n"
step = cudakit.kernel(STEP)


@pytest.fixture(params=["plain", "graph"])
def route(request, device):
    routes.choose(request.param)
    yield request.param
    routes.choose(None)


@pytest.fixture
def run(route, run_python):
    def run(program, **variables):
        start = (
            "import cudakit, numpy as np\nfrom cudakit.core import *\n(device := Device()).set_current()\n"
        )
        return run_python(f"{start}if True:{program}", CUDAKIT_LAUNCH=route, **variables).stdout

    return run


def after_steps(values):
    result = 0
    for value in values:
        result = (result * 31 + value) % 2**32
    return result


def fresh_step():
    return Program(STEP, "c++").compile("cubin").get_kernel("step")


def test_each_queued_launch_sees_its_own_arguments_in_order(route, stream):
    x = cudakit.zeros(1, "u4", stream=stream)
    step[1, 1](x, 0)
    with stalled(stream):
        for value in range(300):
            step[1 + value % 7, 1](x, value)
    assert x.to_numpy().item() == after_steps(range(300))
    assert route == "plain" or routes.kept_count()


def test_a_launch_has_its_own_shape_and_shared_memory(route, device):
    source = """__global__ void shape(int* out, int last) {
        extern __shared__ char bytes[];
        if (blockIdx.x + blockIdx.y + blockIdx.z + threadIdx.x + threadIdx.y + threadIdx.z) return;
        ((volatile char*)bytes)[last] = 7;
        int seen[] = {int(gridDim.x), int(gridDim.y), int(gridDim.z), int(blockDim.x), int(blockDim.y), bytes[last]};
        for (int i = 0; i < 6; i++) out[i] = seen[i];
    }"""
    shape, out = cudakit.kernel(source), cudakit.zeros(6, "i4")
    most = device.properties.max_shared_memory_per_block_optin
    for grid, block, size in [
        ((1, 1, 1), (1, 1), 1),
        ((2, 3, 4), (32, 8), 40_000),
        ((5, 1, 2), (3, 2), most),
    ] * 2:
        shape[grid, block, None, size](out, size - 1)
        assert out.to_numpy().tolist() == [*grid, *block, 7]


def test_one_kernel_runs_on_two_streams_at_once(route, device, stream):
    other, x, y = device.create_stream(), *(cudakit.zeros(1, "u4") for _ in range(2))
    step[1, 1, stream](x, 0), step[1, 1, other](y, 0)
    device.sync()
    with stalled(stream):
        step[1, 1, stream](x, 1), step[1, 1, other](y, 2)
        other.sync()
        assert not stream.record().is_done


def test_the_legacy_stream_and_blocking_streams_wait_for_each_other(route, device):
    blocking, legacy = device.create_stream(options={"nonblocking": False}), Stream.from_handle(1)
    x = cudakit.zeros(1, "u4")
    for first, second in [(blocking, legacy), (legacy, blocking)] * 2:
        with stalled(first, 0.02):
            step[1, 1, first](x.buffer.handle, 1), step[1, 1, second](x.buffer.handle, 2)
    assert x.to_numpy().item() == after_steps([1, 2] * 4)


def test_threads_share_a_kernel_and_a_stream(route, stream):
    cells = [cudakit.zeros(1, "u4", stream=stream) for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: [step[1, 1](cells[n], n + value) for value in range(200)], range(8)))
    assert [cell.to_numpy().item() for cell in cells] == [after_steps(range(n, n + 200)) for n in range(8)]


def test_a_capture_gets_a_kernel_node_that_later_launches_leave_alone(route, stream):
    x = cudakit.zeros(1, "u4", stream=stream)
    step[1, 1](x, 1)
    builder = stream.create_graph_builder().begin_building()
    step[1, 1](x, 2)
    assert [type(node).__name__ for node in builder.end_building().graph_definition.nodes()] == ["KernelNode"]
    step[1, 1](x, 3)
    builder.complete().launch(stream)
    assert x.to_numpy().item() == after_steps([1, 3, 2])


def test_a_global_capture_on_another_thread_stays_whole(route, device, stream):
    kernel, x, other = fresh_step(), cudakit.zeros(1, "u4", stream=stream), device.create_stream()
    launch(stream, one := LaunchConfig(grid=1, block=1), kernel, x, 0)

    def launch_beside():
        with device.create_stream() as new:  # Its graph is made, launched and destroyed during the capture.
            for value in (1, 2):
                launch(new, one, kernel, x, value)

    builder = other.create_graph_builder().begin_building("global")
    (thread := threading.Thread(target=launch_beside)).start()
    thread.join()
    assert not builder.end_building().graph_definition.nodes()
    assert x.to_numpy().item() == after_steps([1, 2])


@pytest.mark.gpu
def test_torch_and_cupy_capture_a_kernel_that_has_run_on_their_stream(route, torch, cupy):
    x, graph, side = (
        torch.zeros(1, dtype=torch.int32, device="cuda"),
        torch.cuda.CUDAGraph(),
        torch.cuda.Stream(),
    )
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        step[1, 1](x, 0)
    with torch.cuda.graph(graph, stream=side):
        step[1, 1](x, 1)
    with cupy.cuda.Stream(non_blocking=True) as theirs:
        step[1, 1](y := cupy.zeros(1, "i4"), 0)
        theirs.begin_capture()
        step[1, 1](y, 2)
        captured = theirs.end_capture()
        for _ in range(2):
            graph.replay(), captured.launch()
        assert (x.item(), y.item()) == (after_steps([1, 1]), after_steps([2, 2]))


@pytest.mark.parametrize("is_first", [True, False], ids=["at the first launch", "after good ones"])
def test_a_bad_configuration_raises_at_the_call(route, is_first):
    bounded = cudakit.kernel(f"{STEP} // {is_first}".replace("void", "void __launch_bounds__(64)"))
    x = cudakit.zeros(1, "u4")
    for _ in range(0 if is_first else 2):
        bounded[1, 1](x, 0)
    with pytest.raises(CUDAError, match="128 threads, and the kernel's limit is 64") as caught:
        bounded[1, 128](x, 1)
    assert caught.value.call == "cuLaunchKernelEx"
    bounded[1, 1](x, 2)
    assert x.to_numpy().item() == 2


def test_printing_and_a_fault_that_names_its_kernel(run):
    program = """
        import ctypes
        say = cudakit.kernel('__global__ void say(int n, int* p) { printf("%d ", n); if (n == 3) *p = 1; }')
        for n in range(3):
            say[1, 1](n, None)
        device.default_stream.sync()
        ctypes.CDLL(None).fflush(None)
        try:
            say[1, 1](3, None)
            device.sync()
        except CUDAError as error:
            print("newest first: say(int, int*)" in str(error))
    """
    assert run(program).replace("3 ", "").split() == ["0", "1", "2", "True"]


@pytest.mark.gpu
def test_launch_blocking_makes_each_launch_wait(run):
    program = f"""
        slow, stream = cudakit.kernel({SPIN!r} + "__global__ void k() {{ spin(20000000); }}"), device.create_stream()
        for _ in range(3):
            slow[1, 1, stream]()
            print(cudakit.bindings.driver.cuStreamQuery(stream.handle)[0].name)
    """
    assert run(program, CUDA_LAUNCH_BLOCKING=1).split() == ["CUDA_SUCCESS"] * 3


@pytest.mark.gpu
def test_clusters_and_cooperative_launches_keep_their_attributes(route, device):
    if device.compute_capability < (9, 0):
        pytest.skip("clusters need compute capability 9.0")
    source = """#include <cooperative_groups.h>
    __global__ void SIZE k(int* out, bool is_cooperative) {
        if (is_cooperative) cooperative_groups::this_grid().sync();  // It traps in any other launch.
        *out = cooperative_groups::this_cluster().num_blocks();
    }"""
    free, fixed = (cudakit.kernel(source.replace("SIZE", size)) for size in ("", "__cluster_dims__(2)"))
    out = cudakit.zeros(1, "i4")
    cases = [(free, {}, 1), (free, {"cluster": 4}, 4), (free, {"is_cooperative": True}, 1), (fixed, {}, 2)]
    for kernel, options, blocks in cases * 2:
        kernel[LaunchConfig(grid=4, block=1, **options)](out, "is_cooperative" in options)
        assert out.to_numpy() == blocks
    with pytest.raises(CUDAError, match="CLUSTER"):
        fixed[3, 1](out, False)


@pytest.mark.gpu
def test_a_dependent_launch_starts_before_the_kernel_ahead_of_it_ends(run, device):
    if device.compute_capability < (9, 0):
        pytest.skip("dependent launches need compute capability 9.0")
    program = """
        source = '''__global__ void first(volatile int* x, long long patience) {
            asm volatile("griddepcontrol.launch_dependents;");
            for (long long start = clock64(); !x[0] && clock64() - start < patience;) {}
            x[1] = x[0];
        }
        __global__ void second(volatile int* x, int value) { x[0] = value; }'''
        kernels, stream = cudakit.module(source), device.create_stream()
        x = cudakit.zeros(2, "i4", stream=stream)
        kernels.first[1, 1](x, 0), kernels.second[1, 1](x, 0)
        dependent = LaunchConfig(grid=1, block=1, programmatic_stream_serialization=True)
        kernels.first[1, 1](x, 10**9), kernels.second[dependent](x, 7)
        print(x.to_numpy())
    """
    assert run(program) == "[7 7]\n"


@pytest.mark.gpu
@pytest.mark.parametrize("given_to", ["stream", "launch"])
def test_a_high_priority_overtakes(route, device, stream, given_to):
    source = (
        SPIN
        + """__global__ void work(int* done, long long n) { spin(n); if (!threadIdx.x) atomicAdd(done, 1); }
    __global__ void look(volatile int* done) { done[1] = done[0]; }"""
    )
    kernels, done = cudakit.module(source), cudakit.zeros(2, "i4")
    urgent = device.create_stream(options={"priority": -1 if given_to == "stream" else 0})
    config = LaunchConfig(grid=1, block=1024, priority=-1 if given_to == "launch" else 0)
    blocks, address = 400 * device.properties.multiprocessor_count, done.buffer.handle
    for cycles in (0, 200_000):
        done.buffer.fill(0, stream=stream)
        device.sync()
        kernels.work[blocks, 1024, stream](address, cycles), kernels.look[config, urgent](address)
        device.sync()
    assert done.to_numpy()[1] < blocks / 2


@pytest.mark.gpu
def test_a_green_context_confines_a_kernel_that_has_run_outside_it(route, device):
    source = (
        """__global__ void k(int* seen) { int sm; asm("mov.u32 %0, %%smid;" : "=r"(sm)); seen[sm] = 1; }"""
    )
    kernel, (group,) = cudakit.kernel(source), device.resources.sm.split({"count": 8})[0]
    green = device.create_context({"resources": [group]}).create_stream()
    for on, count in [
        (device.create_stream(), device.properties.multiprocessor_count),
        (green, group.sm_count),
    ] * 2:
        kernel[8192, 1024, on](seen := cudakit.zeros(1024, "i4"))
        assert seen.to_numpy().sum() == count


@pytest.mark.gpu
def test_each_launch_has_its_own_grid_id(route):
    source = (
        '__global__ void k(long long* out, int i) { asm volatile("mov.u64 %0, %%gridid;" : "=l"(out[i])); }'
    )
    kernel, out = cudakit.kernel(f"{source} // {route}"), cudakit.zeros(4, "i8")  # Each route compiles it.
    for number in range(4):
        kernel[1, 1](out, number)
    assert len(set(out.to_numpy())) == 4


@pytest.mark.gpu
def test_a_kernel_launches_children(route, device_runtime):
    source = STEP + "__global__ void parent(unsigned* x, unsigned value) { step<<<1, 1>>>(x, value); }"
    parent, x = cudakit.kernel(source, "parent"), cudakit.zeros(1, "u4")
    for value in range(20):
        parent[1, 1](x, value)
    assert x.to_numpy().item() == after_steps(range(20))


@pytest.mark.gpu
def test_torchs_profiler_names_each_launch(run, torch):
    program = f"""
        import torch
        step, x = cudakit.kernel({STEP!r}), torch.zeros(1, dtype=torch.int32, device="cuda")
        step[1, 1](x, 0)
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            for value in range(3):
                step[1, 1](x, value)
            torch.cuda.synchronize()
        print(sum(event.name.startswith("step(") for event in profile.events()))
    """
    assert run(program) == "3\n"


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("tool", "words"),
    [
        (
            "ncu --clock-control none --metrics launch__grid_size",
            "step(unsigned int *, unsigned int) (2, 1, 1)",
        ),
        ("compute-sanitizer", "at step(unsigned int *, unsigned int)"),
    ],
    ids=["Nsight Compute", "compute-sanitizer"],
)
def test_nvidias_tools_name_the_kernel(route, tool, words):
    if not shutil.which(name := tool.split()[0]):
        pytest.skip(f"{name} is not installed")
    last = "x" if name == "ncu" else "None"
    program = f"import cudakit; k, x = cudakit.kernel({STEP!r}), cudakit.zeros(1, 'u4'); k[1, 1](x, 0)"
    command = [*tool.split(), sys.executable, "-c", f"{program}; k[2, 1]({last}, 0); x.to_numpy()"]
    done = subprocess.run(command, env=os.environ | {"CUDAKIT_LAUNCH": route}, capture_output=True, text=True)
    assert words in done.stdout, done.stdout + done.stderr


def test_kept_graphs_are_bounded_and_go_with_their_stream_or_kernel(device, run_python):
    program = f"""
        import cudakit, gc
        from cudakit.core import Device, LaunchConfig, Program, launch
        from cudakit.core._launch.routes import kept_count
        kernel, x = Program({STEP!r}, "c++").compile("cubin").get_kernel("step"), cudakit.zeros(1, "u4")
        streams = [Device().create_stream() for _ in range(150)]
        for stream in streams:
            launch(stream, LaunchConfig(grid=1, block=1), kernel, x, 0)
        print(kept_count())
        del stream, streams[-28:]
        print(kept_count())
        del kernel
        gc.collect()
        print(kept_count())
    """
    assert run_python(program, CUDAKIT_LAUNCH="graph").stdout.split() == ["128", "100", "0"]


def test_only_repeated_launches_are_kept_and_timed(device, run_python):
    program = f"""
        import cudakit
        from cudakit.core._launch.routes import chosen, kept_count
        step, x = cudakit.kernel({STEP!r}), cudakit.zeros(1, "u4")
        for value in range(900):
            step[1, 1](x, value)
            if value == 600:
                print(kept_count(), repr(chosen()))
        print(kept_count() == (chosen() == "graph"), bool(chosen()), x.to_numpy().item())
    """
    expected = ["0", "''", "True", "True", str(after_steps(range(900)))]
    assert run_python(program, CUDAKIT_LAUNCH=None).stdout.split() == expected


def test_a_misspelt_route_is_refused():
    with pytest.raises(ValueError, match="CUDAKIT_LAUNCH must be 'plain', 'graph' or blank, not 'grpah'"):
        routes.choose("grpah")
