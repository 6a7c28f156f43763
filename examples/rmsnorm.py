"""RMSNorm, forward and backward, written once for float, half and bfloat16 and for any strides."""

import torch

import cudakit

ops = cudakit.module("""
#include <cudakit/tensor.h>
using cudakit::tensor;

// Gives every thread the sum over its block, whose size is a multiple of 32.
__device__ float block_sum(float value) {
    __shared__ float sums[32];
    for (int lanes = 16; lanes; lanes /= 2) value += __shfl_xor_sync(~0u, value, lanes);
    if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = value;
    __syncthreads();
    float total = 0;
    for (int warp = 0; warp < blockDim.x / 32; warp++) total += sums[warp];
    return total;
}

// One block for each row. Sums are in float, whatever T is.
template <class T>
__global__ void forward(tensor<const T, 2> x, tensor<const T, 1> weight, float eps,
                        tensor<T, 2> y, tensor<float, 1> scales) {
    int row = blockIdx.x, columns = x.size(1);
    float squares = 0;
    for (int i = threadIdx.x; i < columns; i += blockDim.x) squares += float(x(row, i)) * float(x(row, i));
    float scale = rsqrtf(block_sum(squares) / columns + eps);
    for (int i = threadIdx.x; i < columns; i += blockDim.x) y(row, i) = T(float(x(row, i)) * scale * float(weight(i)));
    if (threadIdx.x == 0) scales(row) = scale;
}

template <class T>
__global__ void input_gradient(tensor<const T, 2> dy, tensor<const T, 2> x, tensor<const T, 1> weight,
                               tensor<const float, 1> scales, tensor<T, 2> dx) {
    int row = blockIdx.x, columns = x.size(1);
    float scale = scales(row), dot = 0;
    for (int i = threadIdx.x; i < columns; i += blockDim.x)
        dot += float(dy(row, i)) * float(weight(i)) * float(x(row, i));
    float along_x = block_sum(dot) * scale * scale / columns;
    for (int i = threadIdx.x; i < columns; i += blockDim.x)
        dx(row, i) = T(scale * (float(dy(row, i)) * float(weight(i)) - along_x * float(x(row, i))));
}

// One thread for each column and share of the rows. The caller adds the shares up, so the result is repeatable.
template <class T>
__global__ void weight_gradient(tensor<const T, 2> dy, tensor<const T, 2> x, tensor<const float, 1> scales,
                                tensor<float, 2> shares) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, share = blockIdx.y;
    if (!shares.contains(share, column)) return;
    float sum = 0;
    for (long long row = share; row < x.size(0); row += shares.size(0))
        sum += float(dy(row, column)) * float(x(row, column)) * scales(row);
    shares(share, column) = sum;
}
""")
BLOCK, SHARES = 256, 64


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
    for dtype in torch.float32, torch.float16, torch.bfloat16:
        whole = torch.randn(1000, 1000, device="cuda", dtype=dtype, requires_grad=True)
        views = {"contiguous": whole, "transposed": whole.T, "sliced": whole[::3, 5::2], "empty": whole[:0]}
        for name, x in views.items():
            weight = torch.randn(x.shape[1], device="cuda", dtype=dtype, requires_grad=True)
            # The gradient of a sum or a mean is broadcast, as this one is.
            dy = torch.randn_like(weight).expand(x.shape)
            tolerance = {"rtol": max(2 * torch.finfo(dtype).eps, 1e-5), "atol": 1e-4}
            torch.testing.assert_close(
                outputs(RMSNorm.apply, x, weight, dy), outputs(torchs, x, weight, dy), **tolerance
            )
            print(f"{dtype}, {name}: the output and both gradients match torch's.")
