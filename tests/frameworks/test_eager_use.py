"""What is there for the frameworks costs a program nothing unless it uses them."""

from framework_scene import ops

import cudakit
from cudakit._kernels import dynamo


def test_a_hot_loop_never_runs_the_methods_that_dynamo_sees(device, monkeypatch):
    calls, kernel, x = [], ops.add, cudakit.zeros(1, "f4")
    monkeypatch.setattr(dynamo, "is_dynamo_tracing", lambda: calls.append(1))
    for _ in range(200):  # The interpreter specialises what it runs often.
        kernel[1, 1](x, 1.0, 1)
        kernel.over(1)(x, 1.0, 1)
    assert not calls
    kernel.__getitem__((1, 1)).__call__(x, 1.0, 1)
    assert (len(calls), x.to_numpy()[0]) == (2, 401)


def test_a_launch_imports_neither_library(device, run_python):
    program = """
        import sys, cudakit
        cudakit.module("__global__ void f(double* x) { *x = 1; }").f.over(1)(cudakit.to_device([0.0]))
        print([name for name in sys.modules if name.split(".")[0] in ("torch", "jax") or "_torch" in name])
    """
    assert run_python(program).stdout == "[]\n"


def test_a_wrong_argument_does_not_import_torchs_compiler(device, torch, run_python):
    program = """
        import sys, torch, cudakit
        try:
            cudakit.kernel("__global__ void f(double* x) {}")[1, 1]("text")
        except cudakit.KernelArgumentError:
            print("torch._dynamo" in sys.modules)
    """
    assert run_python(program).stdout == "False\n"
