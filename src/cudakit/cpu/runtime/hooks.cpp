// The functions that instrumented code calls before each access.
#include <cstring>

#include "block.h"

namespace cudakit::runtime {
namespace {

__attribute__((noinline)) void on_misaligned(const void* address, size_t size, unsigned kind,
                                             const void* caller) {
  if (!cudakit_is_local(address))
    active->check_alignment(address, std::min<size_t>(size, 8), verb(kind), caller);
  active->access_slowly(uintptr_t(address), size, kind, caller);
}

// The compiler uses this hook only for accesses that it assumes are aligned. We check that again, because its
// own alignment check misses constant offsets.
template <size_t size, unsigned kind>
__attribute__((always_inline)) inline void on_access(const void* address, const void* caller) {
  if (!active) return;
  if (uintptr_t(address) % std::min<size_t>(size, 8)) return on_misaligned(address, size, kind, caller);
  active->access<size, kind>(uintptr_t(address), caller);
}

void on_range(const void* address, size_t size, unsigned kind, const void* caller) {
  if (active) active->access_slowly(uintptr_t(address), size, kind, caller);
}

// The lanes of a warp take each volatile access together, as code without __syncwarp expects.
// That is why an unchecked kernel that says `volatile` calls us too.
void on_volatile(const void* address, size_t size, unsigned kind, Frame frame) {
  if (!running) return;  // a constructor runs as its image loads
  if (running->grid->program.is_in_lockstep) running->keep_step(frame);
  else running->relax();
  std::atomic_thread_fence(std::memory_order_acq_rel);
  on_range(address, size, kind | is_volatile, frame.return_address);
}

// What -fsanitize=alignment knows about an access.
struct TypeCheck {
  Site site;
  const char* type;  // four bytes, and then its name
  unsigned char alignment_bits;
  unsigned char use;  // is_read, is_write, or another, such as binding a reference
};

}  // namespace

#define CALLER __builtin_return_address(0)
#define HOOKS(size, name, kind)                                                              \
  void __tsan_##name##size(void* at) { on_access<size, kind>(at, CALLER); }                  \
  void __tsan_unaligned_##name##size(void* at) { on_range(at, size, kind, CALLER); }         \
  void __tsan_volatile_##name##size(void* at) { on_volatile(at, size, kind, THIS_FRAME); }   \
  void __tsan_unaligned_volatile_##name##size(void* at) { on_volatile(at, size, kind, THIS_FRAME); }
#define HOOKS_OF_SIZE(size) HOOKS(size, read, is_read) HOOKS(size, write, is_write)

#pragma GCC visibility push(default)
extern "C" {

HOOKS_OF_SIZE(1) HOOKS_OF_SIZE(2) HOOKS_OF_SIZE(4) HOOKS_OF_SIZE(8) HOOKS_OF_SIZE(16)
void __tsan_read_range(void* address, size_t size) { on_range(address, size, is_read, CALLER); }
void __tsan_write_range(void* address, size_t size) { on_range(address, size, is_write, CALLER); }
void __tsan_vptr_read(void* address) { on_range(address, 8, is_read, CALLER); }
void __tsan_vptr_update(void* address, void*) { on_range(address, 8, is_write, CALLER); }
void __tsan_init() {}

// The hooks above cannot check a type's alignment, because the optimizer may have split a float4 into floats.
void __ubsan_handle_type_mismatch_v1(const TypeCheck* check, const char* address) {
  // A GPU keeps a thread's own arrays in registers, or aligns them as their uses need.
  // No single access is wider than 16 bytes, and CUB relies on that.
  if (!running || cudakit_is_local(address) || uintptr_t(address) % 16 == 0) return;
  const char* use = check->use <= is_write ? verb(check->use) : "access";
  running->fail(misaligned_address, site_of(CALLER),
                format("misaligned %s of %d bytes at %p, as %s", use, 1 << check->alignment_bits, address,
                       check->type + 4));
}

void cudakit_announce(const void* address, Size size, unsigned kind) {
  if (kind == is_volatile) running->relax();  // it may be polling
  if (active && kind & is_atomic) active->check_alignment(address, size, verb(kind), CALLER);
  on_range(address, size, kind, CALLER);
}

void cudakit_check_atomic(const void* address, Size size, bool may_be_lock) {
  if (active) active->check_alignment(address, size, verb(is_atomic), CALLER);
  on_range(address, size, is_write | is_atomic | (may_be_lock ? is_lock : is_read), CALLER);
}

void cudakit_check_alignment(const void* address, Size alignment) {
  if (active && !cudakit_is_local(address)) active->check_alignment(address, alignment, "access", CALLER);
}

void* __wrap_memset(void* to, int value, size_t size) {
  on_range(to, size, is_write, CALLER);
  return memset(to, value, size);
}

void* __wrap_memmove(void* to, const void* from, size_t size) {
  on_range(from, size, is_read, CALLER);
  on_range(to, size, is_write, CALLER);
  return memmove(to, from, size);
}

// Clang 16 and later call these by names of their own.
void* __wrap_memcpy(void*, const void*, size_t) __attribute__((alias("__wrap_memmove")));
void* __tsan_memcpy(void*, const void*, size_t) __attribute__((alias("__wrap_memmove")));
void* __tsan_memmove(void*, const void*, size_t) __attribute__((alias("__wrap_memmove")));
void* __tsan_memset(void*, int, size_t) __attribute__((alias("__wrap_memset")));

}  // extern "C"
#pragma GCC visibility pop

}  // namespace cudakit::runtime
