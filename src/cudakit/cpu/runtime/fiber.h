// Stacks for GPU threads, and the switch between them.
#pragma once

#include <cstddef>

namespace cudakit::runtime {

// Saves the running fiber's stack pointer in `from`, and resumes the fiber that was saved as `to`.
extern "C" void cudakit_switch(void** from, void* to);

// One reservation of addresses, of which only the pages that threads touch take memory.
class Stacks {
 public:
  // Only the lowest stack has a guard: one each would exhaust the process's mappings on a large host.
  static constexpr size_t guard_bytes = 1024 * 1024;

  Stacks() = default;
  Stacks(const Stacks&) = delete;
  ~Stacks();

  // Throws std::system_error if the host refuses.
  void reserve(size_t count);
  // Returns a fiber that, once switched to, calls `start` on the stack with this index.
  void* prepare(size_t index, void (*start)());

  char* memory = nullptr;
  size_t size = 0;
};

}  // namespace cudakit::runtime
