import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from cudakit import empty, kernel, to_device, zeros
from cudakit.core import LaunchConfig


def test_stencil_on_a_three_dimensional_grid(random):
    laplacian = kernel("""
    __global__ void laplacian(const float* u, float* out, int nx, int ny, int nz) {
        int x = blockIdx.x * blockDim.x + threadIdx.x;
        int y = blockIdx.y * blockDim.y + threadIdx.y;
        int z = blockIdx.z * blockDim.z + threadIdx.z;
        if (x >= nx || y >= ny || z >= nz) return;
        auto at = [&](int i, int j, int k) {
            return u[((k + nz) % nz * ny + (j + ny) % ny) * nx + (i + nx) % nx];
        };
        out[(z * ny + y) * nx + x] = at(x - 1, y, z) + at(x + 1, y, z) + at(x, y - 1, z) + at(x, y + 1, z)
                                   + at(x, y, z - 1) + at(x, y, z + 1) - 6 * at(x, y, z);
    }""")
    u, out = random.random((7, 10, 13), np.float32), empty((7, 10, 13), np.float32)
    laplacian[(2, 3, 4), (8, 4, 2)](to_device(u), out, 13, 10, 7)
    expected = sum(np.roll(u, step, axis) for step in (-1, 1) for axis in range(3)) - 6 * u
    assert_allclose(out.to_numpy(), expected, atol=1e-5)


def test_convolution_with_a_halo_and_constant_weights(random):
    blur = kernel("""
    constexpr int radius = 2;
    __constant__ float weights[2 * radius + 1] = {1, 4, 6, 4, 2};
    __global__ void blur(const float* x, float* y, int n) {
        __shared__ float tile[64 + 2 * radius];
        int start = blockIdx.x * 64;
        for (int j = threadIdx.x; j < 64 + 2 * radius; j += 64)
            tile[j] = x[min(max(start + j - radius, 0), n - 1)];
        __syncthreads();
        float sum = 0;
        for (int k = 0; k <= 2 * radius; ++k) sum += weights[k] * tile[threadIdx.x + k];
        if (start + threadIdx.x < n) y[start + threadIdx.x] = sum;
    }""")
    x, y = random.random(300, np.float32), empty(300, np.float32)
    blur[5, 64](to_device(x), y, 300)
    assert_allclose(y.to_numpy(), np.correlate(np.pad(x, 2, "edge"), [1, 4, 6, 4, 2]), rtol=1e-6)


def test_game_of_life_in_shared_bytes(random):
    life = kernel("""
    __global__ void life(unsigned char* board, int steps) {
        __shared__ unsigned char cells[2][16][16];
        int x = threadIdx.x, y = threadIdx.y;
        cells[0][y][x] = board[y * 16 + x];
        for (int step = 0; step < steps; ++step) {
            __syncthreads();
            int around = 0;
            for (int k = 0; k < 9; ++k) around += cells[step % 2][(y + k / 3 - 1) & 15][(x + k % 3 - 1) & 15];
            cells[1 - step % 2][y][x] = around == 3 || (around == 4 && cells[step % 2][y][x]);
        }
        board[y * 16 + x] = cells[steps % 2][y][x];
    }""")
    board = random.integers(0, 2, (16, 16), np.uint8)
    out = to_device(board)
    life[1, (16, 16)](out, 5)
    for _ in range(5):
        around = sum(np.roll(board, (i, j), (0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1))
        board = ((around == 3) | (around == 4) & board).astype(np.uint8)
    assert_array_equal(out.to_numpy(), board)


def test_n_body_forces_with_a_struct_parameter(random):
    forces = kernel("""
    struct Settings { char unused; double softening; int count; };
    __global__ void forces(const float4* bodies, Settings settings, float3* out) {
        extern __shared__ float4 tile[];
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        float4 me = bodies[i];
        float3 pull = {0, 0, 0};
        for (int start = 0; start < settings.count; start += blockDim.x) {
            tile[threadIdx.x] = bodies[start + threadIdx.x];
            __syncthreads();
            for (int j = 0; j < blockDim.x; ++j) {
                float3 r = make_float3(tile[j].x - me.x, tile[j].y - me.y, tile[j].z - me.z);
                float inverse = rsqrt(r.x * r.x + r.y * r.y + r.z * r.z + settings.softening);
                float scale = tile[j].w * pow(inverse, 3);
                pull.x += r.x * scale, pull.y += r.y * scale, pull.z += r.z * scale;
            }
            __syncthreads();
        }
        out[i] = pull;
    }""")
    settings = np.array((0, 0.01, 96), np.dtype("i1,f8,i4", align=True))[()]
    bodies, out = random.random((96, 4), np.float32), empty((96, 3), np.float32)
    forces[3, 32, None, 32 * 16](to_device(bodies), settings, out)
    r = bodies[None, :, :3] - bodies[:, None, :3]
    expected = (r * (bodies[:, 3] * ((r**2).sum(2) + 0.01) ** -1.5)[..., None]).sum(1)
    assert_allclose(out.to_numpy(), expected, rtol=1e-3, atol=1e-3)


def test_heat_equation_with_a_barrier_across_the_grid(random, stream):
    heat = kernel("""
    #include <cooperative_groups.h>
    namespace cg = cooperative_groups;
    __global__ void heat(double* now, double* next, int steps) {
        cg::grid_group grid = cg::this_grid();
        int i = grid.thread_rank(), n = grid.size();
        for (int step = 0; step < steps; ++step) {
            next[i] = (now[(i + n - 1) % n] + now[(i + 1) % n]) / 2;
            grid.sync();
            double* swap = now; now = next; next = swap;
        }
    }""")
    u = random.random(4 * 48)
    now, spare = to_device(u), empty(len(u), np.float64)
    heat[LaunchConfig(grid=4, block=48, is_cooperative=True), stream](now, spare, 20)
    stream.sync()
    for _ in range(20):
        u = (np.roll(u, 1) + np.roll(u, -1)) / 2
    assert_array_equal(now.to_numpy(), u)


def test_shortest_paths_until_no_thread_improves(random):
    relax = kernel("""
    __global__ void relax(const int* weights, int* distance) {
        __shared__ int best[40];
        int t = threadIdx.x, mine = best[t] = t ? 1 << 20 : 0;
        bool improved = true;
        while (__syncthreads_or(improved)) {
            int before = mine;
            for (int j = 0; j < 40; ++j) mine = min(mine, best[j] + weights[j * 40 + t]);
            improved = mine < before;
            __syncthreads();
            best[t] = mine;
        }
        distance[t] = mine;
    }""")
    weights, out = random.integers(1, 999, (40, 40), np.int32), empty(40, np.int32)
    relax[1, 40](to_device(weights), out)
    expected = np.where(np.arange(40), 1 << 20, 0)
    for _ in range(40):
        expected = np.minimum(expected, (expected[:, None] + weights).min(0))
    assert_array_equal(out.to_numpy(), expected)


def test_recursion_virtual_calls_and_the_device_heap():
    count = kernel("""
    struct Rule { __device__ virtual int apply(int n) const = 0; };
    struct Fibonacci : Rule {
        __device__ int apply(int n) const override { return n < 2 ? n : apply(n - 1) + apply(n - 2); }
    };
    struct Square : Rule { __device__ int apply(int n) const override { return n * n; } };
    __global__ void count(int* out) {
        int t = threadIdx.x;
        Fibonacci fibonacci;
        Square square;
        const Rule* rule = t % 2 ? (Rule*)&square : &fibonacci;
        int* values = new int[t + 1];
        for (int i = 0; i <= t; ++i) values[i] = rule->apply(i);
        int* copy = (int*)malloc(sizeof(int) * (t + 1));
        memcpy(copy, values, sizeof(int) * (t + 1));
        delete[] values;
        out[t] = copy[t];
        free(copy);
    }""")
    out = empty(9, np.int32)
    count[1, 9](out)
    assert_array_equal(out.to_numpy(), [0, 1, 1, 9, 3, 25, 8, 49, 21])


def test_persistent_blocks_with_a_barrier_of_their_own(random):
    rotate = kernel("""
    __global__ void rotate(int* x, int* arrived, int steps) {
        int i = blockIdx.x * blockDim.x + threadIdx.x, barriers = 0;
        auto barrier = [&] {
            __syncthreads();
            barriers += gridDim.x;
            if (threadIdx.x == 0) {
                __threadfence();
                atomicAdd(arrived, 1);
                while (atomicAdd(arrived, 0) < barriers) __nanosleep(100);
            }
            __syncthreads();
        };
        for (int step = 0; step < steps; ++step) {
            int next = __ldcg(x + (i + 32) % (gridDim.x * blockDim.x));
            barrier();
            x[i] = next;
            barrier();
        }
    }""")
    x = random.integers(0, 999, 8 * 32, np.int32)
    y = to_device(x)
    rotate[8, 32](y, zeros(1, np.int32), 3)
    assert_array_equal(y.to_numpy(), np.roll(x, -96))
