// RMSNorm, forward and backward, written once for float, half and bfloat16 and for any strides.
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
