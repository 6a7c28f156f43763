// cudakit::tensor<T, N>: a kernel parameter that takes any array of N axes, with its shape and strides.
// It includes nothing, so that it costs a compile no time.
#pragma once

namespace cudakit {
namespace tensor_detail {

template <int... Axes> struct axes {};
template <int N, int... Axes> struct count : count<N - 1, N - 1, Axes...> {};
template <int... Axes> struct count<0, Axes...> { using type = axes<Axes...>; };

// An index at its full width, whatever the tensor's index type.
template <int Axis> using wide = long long;

#ifdef CUDAKIT_CHECK_BOUNDS

// Host memory that the launch provides. core/_launch/bounds.py reads it.
struct report {
  enum { most_axes = 64, scratch_bytes = 1024 };
  enum : unsigned { unused, being_written, complete };
  unsigned state, line, thread[3], block[3];
  long long index[most_axes], shape[most_axes];
  char file[992];
  char zeros[scratch_bytes], sink[scratch_bytes];  // What a wrong index reads and writes
};

template <class T> __device__ T* scratch(report* to, T*) { return (T*)to->sink; }
template <class T> __device__ const T* scratch(report* to, const T*) { return (const T*)to->zeros; }

// Older versions of NVRTC cannot tell the place of a call.
#ifdef __has_builtin
#if __has_builtin(__builtin_LINE)
#define CUDAKIT_CALLER unsigned at = __builtin_LINE(), const char* in = __builtin_FILE()
#endif
#endif
#ifndef CUDAKIT_CALLER
#define CUDAKIT_CALLER unsigned at = 0, const char* in = ""
#endif

// A default argument is evaluated where the conversion happens, which is the user's line.
struct placed_index {
  long long value;
  unsigned line;
  const char* file;
  template <class Number>
  __device__ placed_index(Number number, CUDAKIT_CALLER) : value(number), line(at), file(in) {}
};
#undef CUDAKIT_CALLER
template <int Axis, class Index> using index = placed_index;

#else

template <int Axis, class Index> struct same { using type = Index; };
template <int Axis, class Index> using index = typename same<Axis, Index>::type;

#endif

template <class T, class Index, class Axes> struct view;
template <class T, class Index, int... Axes> struct view<T, Index, axes<Axes...>> {
  using value_type = T;
  using index_type = Index;
  static constexpr int ndim = sizeof...(Axes);

  // The launch fills these: core/_launch/tensors.pyx.
  T* data_;
  Index layout_[ndim ? 2 * ndim : 1];  // The shape, then the strides
#ifdef CUDAKIT_CHECK_BOUNDS
  report* report_;
#endif

  // The address of the element whose indices are all 0.
  __device__ __forceinline__ T* data() const { return data_; }
  // A negative axis counts from the last.
  __device__ __forceinline__ Index size(index<0, int> axis) const { return layout_[place_of(axis)]; }
  // It counts elements, and may be 0 or negative.
  __device__ __forceinline__ Index stride(index<0, int> axis) const { return layout_[ndim + place_of(axis)]; }

  __device__ __forceinline__ Index numel() const {
    Index product = 1;
    int each[] = {0, (product *= layout_[Axes], 0)...};
    return (void)each, product;
  }

  __device__ __forceinline__ bool contains(wide<Axes>... indices) const {
    bool is_inside = true;
    int each[] = {0, (is_inside &= (unsigned long long)indices < (unsigned long long)layout_[Axes], 0)...};
    return (void)each, is_inside;
  }

  __device__ __forceinline__ T& operator()(index<Axes, Index>... indices) const {
    Index offset = 0;
#ifdef CUDAKIT_CHECK_BOUNDS
    if (!contains(indices.value...)) {
      placed_index given[] = {indices..., 0};
      static_assert(sizeof(T) <= report::scratch_bytes, "bounds checks take elements of up to 1,024 bytes");
      return refuse(given, false), *scratch(report_, data_);
    }
    int each[] = {0, (offset += Index(indices.value) * layout_[ndim + Axes], 0)...};
#else
    int each[] = {0, (offset += indices * layout_[ndim + Axes], 0)...};
#endif
    return (void)each, data_[offset];
  }

#ifdef CUDAKIT_CHECK_BOUNDS
  __device__ __forceinline__ int place_of(placed_index axis) const {
    if (-ndim <= axis.value && axis.value < ndim) return int(axis.value < 0 ? ndim + axis.value : axis.value);
    return refuse(&axis, true), 0;
  }

  // Reports the indices of an element, or one axis. A size of -1 marks the latter.
  __device__ __noinline__ void refuse(const placed_index* given, bool is_axis) const {
    report& to = *report_;
    if (atomicCAS(&to.state, unsigned(report::unused), unsigned(report::being_written)) == report::unused) {
      to.thread[0] = threadIdx.x, to.thread[1] = threadIdx.y, to.thread[2] = threadIdx.z;
      to.block[0] = blockIdx.x, to.block[1] = blockIdx.y, to.block[2] = blockIdx.z;
      if (is_axis) to.index[0] = given->value, to.shape[0] = -1;
      else for (int axis = 0; axis < ndim; axis++) to.index[axis] = given[axis].value, to.shape[axis] = layout_[axis];
      for (unsigned i = 0; i + 1 < sizeof to.file && given->file[i]; i++) to.file[i] = given->file[i];
      to.line = given->line;
      __threadfence_system();
      atomicExch(&to.state, unsigned(report::complete));
    }
  }
#else
  __device__ __forceinline__ int place_of(int axis) const { return axis < 0 ? ndim + axis : axis; }
#endif
};

}  // namespace tensor_detail

// A narrower Index makes addresses cheaper to compute. The launch checks that the array fits it.
// The last two parameters are not for users: they put the element's layout into the kernel's signature.
template <class T, int N, class Index = long long, int ElementBytes = sizeof(T), int ElementAlignment = alignof(T)>
struct tensor : tensor_detail::view<T, Index, typename tensor_detail::count<(N < 0 ? 0 : N)>::type> {
  static_assert(0 <= N && N <= 64, "a tensor has from 0 to 64 axes");
  static_assert(Index(1) / 2 == 0 && sizeof(Index) <= 8, "a tensor's index type is an integer of up to 64 bits");

  template <class Same = T> __device__ __forceinline__ operator tensor<const Same, N, Index>() const {
    tensor<const T, N, Index> readable;
    readable.data_ = this->data_;
    for (int i = 0; i < 2 * N; i++) readable.layout_[i] = this->layout_[i];
#ifdef CUDAKIT_CHECK_BOUNDS
    readable.report_ = this->report_;
#endif
    return readable;
  }
};

}  // namespace cudakit
