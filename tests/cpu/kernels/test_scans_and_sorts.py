import numpy as np
from numpy.testing import assert_array_equal

from cudakit import empty, kernel, to_device, zeros


def test_work_efficient_exclusive_scan(random):
    scan = kernel("""
    extern __shared__ int tree[];
    __global__ void scan(int* x, int n) {
        int t = threadIdx.x, offset = 1;
        tree[2 * t] = x[2 * t], tree[2 * t + 1] = x[2 * t + 1];
        for (int d = n >> 1; d > 0; d >>= 1, offset *= 2) {
            __syncthreads();
            if (t < d) tree[offset * (2 * t + 2) - 1] += tree[offset * (2 * t + 1) - 1];
        }
        if (t == 0) tree[n - 1] = 0;
        for (int d = 1; d < n; d *= 2) {
            offset >>= 1;
            __syncthreads();
            if (t < d) {
                int a = offset * (2 * t + 1) - 1, b = a + offset, left = tree[a];
                tree[a] = tree[b];
                tree[b] += left;
            }
        }
        __syncthreads();
        x[2 * t] = tree[2 * t], x[2 * t + 1] = tree[2 * t + 1];
    }""")
    x = random.integers(0, 99, 512, np.int32)
    y = to_device(x)
    scan[1, 256, None, x.nbytes](y, len(x))
    assert_array_equal(y.to_numpy(), x.cumsum() - x)


def test_single_pass_scan_whose_blocks_wait_for_each_other(random):
    scan = kernel("""
    __global__ void scan(int* x, int* ticket, volatile int* carry) {
        __shared__ int tile, before, warp_totals[4];
        int t = threadIdx.x, lane = t & 31;
        if (t == 0) tile = atomicAdd(ticket, 1);
        __syncthreads();
        int v = x[tile * 128 + t];
        for (int d = 1; d < 32; d *= 2) {
            int up = __shfl_up_sync(~0u, v, d);
            if (lane >= d) v += up;
        }
        if (lane == 31) warp_totals[t / 32] = v;
        __syncthreads();
        for (int w = 0; w < t / 32; ++w) v += warp_totals[w];
        if (t == 127) {
            while (tile && carry[tile - 1] == 0) {}
            before = tile ? carry[tile - 1] : 0;
            carry[tile] = before + v;
        }
        __syncthreads();
        x[tile * 128 + t] = before + v;
    }""")
    x = random.integers(1, 99, 20 * 128, np.int32)
    y = to_device(x)
    scan[20, 128](y, zeros(1, np.int32), zeros(20, np.int32))
    assert_array_equal(y.to_numpy(), x.cumsum())


def test_compaction_with_warp_aggregated_atomics(random):
    keep = kernel("""
    __global__ void keep_positive(const float* x, int n, float* out, int* count) {
        int i = blockIdx.x * blockDim.x + threadIdx.x, lane = threadIdx.x % 32;
        if (i >= n || x[i] <= 0) return;
        unsigned active = __activemask();
        int leader = __ffs(active) - 1, start;
        if (lane == leader) start = atomicAdd(count, __popc(active));
        start = __shfl_sync(active, start, leader);
        out[start + __popc(active & ((1u << lane) - 1))] = x[i];
    }""")
    x, count = random.standard_normal(1000, np.float32), zeros(1, np.int32)
    out = empty(int((x > 0).sum()), np.float32)
    keep[8, 128](to_device(x), len(x), out, count)
    assert_array_equal(np.sort(out.to_numpy()), np.sort(x[x > 0]))


def test_bitonic_sort(random):
    source = """
    template <class T> __device__ __forceinline__ void exchange(T& a, T& b) { T t = a; a = b; b = t; }
    template <class T> __global__ void sort(T* x) {
        extern __shared__ __align__(8) unsigned char memory[];
        T* keys = reinterpret_cast<T*>(memory);
        unsigned t = threadIdx.x;
        keys[t] = x[blockIdx.x * blockDim.x + t];
        __syncthreads();
        for (unsigned k = 2; k <= blockDim.x; k *= 2)
            for (unsigned j = k / 2; j; j /= 2) {
                unsigned other = t ^ j;
                if (other > t && (keys[t] > keys[other]) == ((t & k) == 0)) exchange(keys[t], keys[other]);
                __syncthreads();
            }
        x[blockIdx.x * blockDim.x + t] = keys[t];
    }"""
    x = random.integers(-9999, 9999, (3, 256), np.int16)
    y = to_device(x)
    kernel(source, "sort<short>")[3, 256, None, 512](y)
    assert_array_equal(y.to_numpy(), np.sort(x))


def test_radix_sort_with_ballots(random):
    sort = kernel("""
    __global__ void sort(unsigned* x) {
        __shared__ unsigned keys[128], zeros_in[4];
        unsigned t = threadIdx.x, lane = t % 32, key = x[t];
        for (int bit = 0; bit < 12; ++bit) {
            bool is_zero = !(key >> bit & 1);
            unsigned votes = __ballot_sync(~0u, is_zero), before = __popc(votes & ((1u << lane) - 1));
            if (lane == 0) zeros_in[t / 32] = __popc(votes);
            int all_zeros = __syncthreads_count(is_zero);
            for (int w = 0; w < t / 32; ++w) before += zeros_in[w];
            keys[is_zero ? before : all_zeros + t - before] = key;
            __syncthreads();
            key = keys[t];
        }
        x[t] = key;
    }""")
    x = random.integers(0, 4096, 128, np.uint32)
    y = to_device(x)
    sort[1, 128](y)
    assert_array_equal(y.to_numpy(), np.sort(x))


def test_odd_even_sort_with_a_flag_that_many_threads_set(random):
    sort = kernel("""
    __global__ void sort(int* x, int n) {
        __shared__ bool swapped;
        do {
            __syncthreads();
            swapped = false;
            for (int phase = 0; phase < 2; ++phase) {
                __syncthreads();
                int i = 2 * threadIdx.x + phase;
                if (i + 1 < n && x[i] > x[i + 1]) {
                    int t = x[i]; x[i] = x[i + 1]; x[i + 1] = t;
                    swapped = true;
                }
            }
            __syncthreads();
        } while (swapped);
    }""")
    x = random.permutation(99).astype(np.int32)
    y = to_device(x)
    sort[1, 50](y, len(x))
    assert_array_equal(y.to_numpy(), np.sort(x))


def test_hash_table_insertion(random):
    insert = kernel("""
    #include <stdint.h>
    __global__ void insert(const uint32_t* keys, unsigned long long* table, uint32_t slots) {
        uint64_t key = keys[blockIdx.x * blockDim.x + threadIdx.x];
        for (uint32_t slot = __umulhi(key * 2654435761u, slots);; slot = (slot + 1) % slots) {
            unsigned long long found = atomicCAS(table + slot, 0, key);
            if (found == 0 || found == key) return;
        }
    }""")
    keys, table = random.integers(1, 900, 2048, np.uint32), zeros(1021, np.uint64)
    insert[32, 64](to_device(keys), table, 1021)
    stored = np.sort(table.to_numpy())
    assert_array_equal(stored[stored > 0], np.unique(keys))


def test_volatile_warp_scan_on_one_line(random):
    scan = kernel("""
    __global__ void scan(int* x) {
        __shared__ volatile int s[32];
        int t = threadIdx.x;
        s[t] = x[t]; for (int d = 1; d < 32; d *= 2) s[t] += t >= d ? s[t - d] : 0; x[t] = s[31 - t];
    }""")
    x = random.integers(0, 99, 32, np.int32)
    y = to_device(x)
    scan[1, 32](y)
    assert_array_equal(y.to_numpy(), x.cumsum()[::-1])
