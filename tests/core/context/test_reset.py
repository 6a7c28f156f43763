import pytest


@pytest.mark.parametrize("start", ["", "Device().set_current()"], ids=["no current context", "current"])
def test_everything_works_after_the_primary_context_is_reset(device, run_python, start):
    program = f"""
        import cudakit
        from cudakit.bindings import driver
        from cudakit.core import Device
        {start}
        fill = cudakit.kernel("__global__ void fill(int* out, int value) {{ *out = value; }}")
        for value in range(3):
            stream, x = Device().create_stream(), cudakit.zeros(1, "i4")  # Those from before the reset are dropped.
            for _ in range(300):
                fill[1, 1](x, value)
            fill[1, 1, stream](x, value)
            print(x.to_numpy().item())
            fill[1, 1, stream](x, value)
            assert driver.cuDevicePrimaryCtxReset(0) == (0,)
    """
    done = run_python(program)
    assert (done.stdout.split(), done.stderr) == (["0", "1", "2"], "")


def test_a_reset_gives_device_variables_their_initial_values(device, run_python):
    program = """
        import cudakit
        from cudakit.bindings import driver
        ops = cudakit.module("__device__ int count = 5; __global__ void step(int* out) { *out = ++count; }")
        for steps in (1000, 2000):
            x = cudakit.zeros(1, "i4")
            for _ in range(steps):
                ops.step[1, 1](x)
            print(x.to_numpy().item(), ops.variable("count").to_numpy().item())
            assert driver.cuDevicePrimaryCtxReset(0) == (0,)
    """
    assert run_python(program).stdout.split() == ["1005", "1005", "2005", "2005"]
