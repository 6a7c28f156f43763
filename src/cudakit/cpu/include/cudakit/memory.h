// Address spaces, and loads and stores with cache hints.
#pragma once

// The compile step defines it, before the shared variables.
extern __thread char cudakit_shared_start[] __attribute__((visibility("hidden")));
extern "C" char* cudakit_shared_memory() { return cudakit_shared_start; }

namespace cudakit {

// GCC would otherwise move the access out to the caller, where it is instrumented.
#define CUDAKIT_APART CUDAKIT_UNCHECKED __attribute__((noipa))
template <class T> CUDAKIT_APART T load_unchecked(const T* address) { return *address; }
template <class T> CUDAKIT_APART void store_unchecked(T* address, T value) { *address = value; }

// An access that bypasses a GPU's cache is how threads pass flags, so it counts as volatile.
template <class T> CUDAKIT_INLINE T load_afresh(const T* address) {
  cudakit_check_alignment(address, alignof(T));
  cudakit_announce(address, sizeof(T), is_volatile);
  return load_unchecked(address);
}
template <class T> CUDAKIT_INLINE void store_through(T* address, T value) {
  cudakit_check_alignment(address, alignof(T));
  cudakit_announce(address, sizeof(T), is_write | is_volatile);
  store_unchecked(address, value);
}

// Addresses in shared memory count from here, as on a GPU, which keeps the first kilobyte for itself.
CUDAKIT_INLINE Size shared_window() { return cudakit_shared_address() - 1024; }

}  // namespace cudakit

#define CUDAKIT_LOAD(name, load) template <class T> CUDAKIT_INLINE T name(const T* address) { return load; }
#define CUDAKIT_STORE(name, store) \
  template <class T> CUDAKIT_INLINE void name(T* address, cudakit::Same<T> value) { store; }
CUDAKIT_LOAD(__ldg, *address)
CUDAKIT_LOAD(__ldca, *address)
CUDAKIT_LOAD(__ldcs, *address)
CUDAKIT_LOAD(__ldlu, *address)
CUDAKIT_LOAD(__ldcg, cudakit::load_afresh(address))
CUDAKIT_LOAD(__ldcv, cudakit::load_afresh(address))
CUDAKIT_STORE(__stwb, *address = value)
CUDAKIT_STORE(__stcs, *address = value)
CUDAKIT_STORE(__stcg, cudakit::store_through(address, value))
CUDAKIT_STORE(__stwt, cudakit::store_through(address, value))

// A cluster is one block here, and constant memory counts as global.
#define CUDAKIT_SPACE(name, result) CUDAKIT_INLINE unsigned __is##name(const void* address) { return result; }
CUDAKIT_SPACE(Shared, cudakit::cudakit_is_shared(address))
CUDAKIT_SPACE(CtaShared, __isShared(address))
CUDAKIT_SPACE(ClusterShared, __isShared(address))
CUDAKIT_SPACE(Local, cudakit::cudakit_is_local(address))
CUDAKIT_SPACE(Global, !__isShared(address) && !__isLocal(address))
CUDAKIT_SPACE(Constant, false)
CUDAKIT_SPACE(GridConstant, false)

#define CUDAKIT_WINDOW(space, start)                                                                       \
  CUDAKIT_INLINE size_t __cvta_generic_to_##space(const void* address) { return size_t(address) - start; } \
  CUDAKIT_INLINE void* __cvta_##space##_to_generic(size_t address) { return (void*)(address + start); }
CUDAKIT_WINDOW(shared, cudakit::shared_window())
CUDAKIT_WINDOW(global, 0)
CUDAKIT_WINDOW(local, 0)
CUDAKIT_WINDOW(constant, 0)
CUDAKIT_WINDOW(grid_constant, 0)

// Not inline, because NVIDIA's headers declare it again in a namespace.
extern "C" unsigned __nvvm_get_smem_pointer(void* address) {
  return __cvta_generic_to_shared(address);
}

// Only a hint for the cache.
extern "C" inline void* __nv_associate_access_property(const void* address, unsigned long long) {
  return const_cast<void*>(address);
}
