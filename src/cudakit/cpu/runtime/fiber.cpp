#include "fiber.h"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

// swapcontext would do, but its system call makes a barrier fifty times slower.
#if defined(__x86_64__)
constexpr int frame_words = 8, return_word = 6;
asm(R"(
  .pushsection .text
  .globl cudakit_switch
  .hidden cudakit_switch
  .p2align 4
cudakit_switch:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
  .popsection
)");
#elif defined(__aarch64__)
constexpr int frame_words = 20, return_word = 1;
asm(R"(
  .pushsection .text
  .globl cudakit_switch
  .hidden cudakit_switch
  .p2align 4
cudakit_switch:
  stp x29, x30, [sp, -160]!
  stp x19, x20, [sp, 16]; stp x21, x22, [sp, 32]; stp x23, x24, [sp, 48]
  stp x25, x26, [sp, 64]; stp x27, x28, [sp, 80]
  stp d8, d9, [sp, 96]; stp d10, d11, [sp, 112]; stp d12, d13, [sp, 128]; stp d14, d15, [sp, 144]
  mov x2, sp
  str x2, [x0]
  mov sp, x1
  ldp x19, x20, [sp, 16]; ldp x21, x22, [sp, 32]; ldp x23, x24, [sp, 48]
  ldp x25, x26, [sp, 64]; ldp x27, x28, [sp, 80]
  ldp d8, d9, [sp, 96]; ldp d10, d11, [sp, 112]; ldp d12, d13, [sp, 128]; ldp d14, d15, [sp, 144]
  ldp x29, x30, [sp], 160
  ret
  .popsection
)");
#else
#error "The CPU device needs x86-64 or aarch64"
#endif

namespace cudakit::runtime {
namespace {

// A GPU thread has at most 512 KiB of local memory. The odd part spreads the tops of the stacks
// over the cache's sets.
constexpr size_t stack_bytes = 576 * 1024 + 4096 + 320;

}  // namespace

Stacks::~Stacks() {
  if (memory) munmap(memory - guard_bytes, guard_bytes + size);
}

void Stacks::reserve(size_t count) {
  size_t needed = count * stack_bytes;
  if (needed <= size) return;
  void* mapped = mmap(nullptr, guard_bytes + needed, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapped == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "no room for stacks");
  madvise(mapped, guard_bytes + needed, MADV_NOHUGEPAGE);
  mprotect(mapped, guard_bytes, PROT_NONE);
  if (memory) munmap(memory - guard_bytes, guard_bytes + size);
  memory = static_cast<char*>(mapped) + guard_bytes;
  size = needed;
}

void* Stacks::prepare(size_t index, void (*start)()) {
  void** frame = reinterpret_cast<void**>(memory + (index + 1) * stack_bytes) - frame_words;
  std::fill_n(frame, frame_words, nullptr);
  frame[return_word] = reinterpret_cast<void*>(start);
  return frame;
}

}  // namespace cudakit::runtime
