// What tells the runtime how to call a kernel. _entries.py declares one in each.
#pragma once

template <class Signature> void cudakit_probe() {}

namespace cudakit {

constexpr Size max_threads(int = 0, Size bound = 1024, Size = 0, Size = 0) {
  return bound < 1024 ? bound : 1024;
}

template <Size... indices> struct Indices {};
template <Size count, Size... indices> struct Count : Count<count - 1, count - 1, indices...> {};
template <Size... indices> struct Count<0, indices...> { using type = Indices<indices...>; };

// Parameters are packed like the members of a struct.
template <class... Parameters> struct Layout {
  Size sizes[sizeof...(Parameters) + 1] = {sizeof(Parameters)...};
  Size offsets[sizeof...(Parameters) + 1] = {};
  constexpr Layout() {
    Size alignments[] = {alignof(Parameters)..., 1};
    for (Size i = 1; i < sizeof...(Parameters); ++i)
      offsets[i] = (offsets[i - 1] + sizes[i - 1] + alignments[i] - 1) / alignments[i] * alignments[i];
  }
};

// A parameter as it is packed: its value, or an address if it is a reference.
template <class T> struct Passed { T value; };

template <class Signature> struct Kernel;
template <class... Parameters> struct Kernel<void(Parameters...)> {
  static constexpr Layout<Passed<Parameters>...> layout{};

  template <Size index> static constexpr Size offset = layout.offsets[index];
  template <class> struct Caller;
  template <Size... indices> struct Caller<Indices<indices...>> {
    CUDAKIT_UNCHECKED static void run_thread(char* packed, void (*kernel)()) {
      reinterpret_cast<void (*)(Parameters...)>(kernel)(
          reinterpret_cast<Passed<Parameters>*>(packed + offset<indices>)->value...);
    }
  };

  static constexpr Entry entry(Size max_threads) {
    return {Caller<typename Count<sizeof...(Parameters)>::type>::run_thread,
            cudakit_probe<void(Parameters...)>,
            max_threads,
            sizeof...(Parameters),
            layout.offsets,
            layout.sizes};
  }
};

}  // namespace cudakit

// A launch starts only when the one before it has ended.
extern "C" inline void cudaGridDependencySynchronize() {}
extern "C" inline void cudaTriggerProgrammaticLaunchCompletion() {}

typedef unsigned long long cudaGraphConditionalHandle;
extern "C" inline void cudaGraphSetConditional(cudaGraphConditionalHandle handle, unsigned value) {
  cudakit::cudakit_set_conditional(handle, value);
}
