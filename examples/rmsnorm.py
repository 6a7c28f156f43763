"""The kernels of rmsnorm.cu as a torch layer, checked for each dtype and layout."""

from pathlib import Path

import torch

import cudakit
import cudakit.cpu

ops = cudakit.module(Path(__file__).with_name("rmsnorm.cu"))
BLOCK, SHARES = 256, 64
# With no GPU, CUDAKIT_DEVICE=cpu runs the kernels on CPU tensors.
DEVICE = "cpu" if cudakit.cpu.is_selected() else "cuda"


class RMSNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight, eps):
        y, scales = x.new_empty(x.shape), x.new_empty(len(x), dtype=torch.float32)
        ops.forward[len(x), BLOCK](x, weight, eps, y, scales)
        ctx.save_for_backward(x, weight, scales)
        return y

    @staticmethod
    def backward(ctx, dy):
        x, weight, scales = ctx.saved_tensors
        dx, shares = x.new_empty(x.shape), x.new_empty(SHARES, len(weight), dtype=torch.float32)
        ops.input_gradient[len(x), BLOCK](dy, x, weight, scales, dx)
        ops.weight_gradient.over(len(weight), SHARES)(dy, x, scales, shares)
        return dx, shares.sum(0).to(weight.dtype), None


def torchs(x, weight, eps):
    return torch.nn.functional.rms_norm(x.double(), weight.shape, weight.double(), eps).to(x.dtype)


def outputs(layer, x, weight, dy):
    y = layer(x, weight, 1e-6)
    return y, *torch.autograd.grad(y, (x, weight), dy)


if __name__ == "__main__":
    torch.manual_seed(0)
    SIZE = 1000 if DEVICE == "cuda" else 40
    for dtype in torch.float32, torch.float16, torch.bfloat16:
        whole = torch.randn(SIZE, SIZE, device=DEVICE, dtype=dtype, requires_grad=True)
        views = {"contiguous": whole, "transposed": whole.T, "sliced": whole[::3, 5::2], "empty": whole[:0]}
        for name, x in views.items():
            weight = torch.randn(x.shape[1], device=DEVICE, dtype=dtype, requires_grad=True)
            # The gradient of a sum or a mean is broadcast, as this one is.
            dy = torch.randn_like(weight).expand(x.shape)
            tolerance = {"rtol": max(2 * torch.finfo(dtype).eps, 1e-5), "atol": 1e-4}
            torch.testing.assert_close(
                outputs(RMSNorm.apply, x, weight, dy), outputs(torchs, x, weight, dy), **tolerance
            )
            print(f"{dtype}, {name}: the output and both gradients match torch's.")
