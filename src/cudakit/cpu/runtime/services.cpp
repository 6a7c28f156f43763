// What kernels call: barriers, warp operations, and their part of the C library.
#include <time.h>
#include <unistd.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>

#include "block.h"

using namespace cudakit::runtime;

#pragma GCC visibility push(default)
namespace cudakit {
extern "C" {

Votes cudakit_sync_block(bool vote, Site site) {
  running->wait(Wait::block, site, vote);
  return running->votes;
}

void cudakit_sync_grid(Site site) {
  if (!running->grid->launch.is_cooperative)
    running->fail(launch_failed, site, "the grid can only be synchronized in a cooperative launch");
  running->wait(Wait::grid, site);
}

Votes cudakit_sync_warp(unsigned mask, bool vote, Site site) {
  unsigned lanes = running->wait(Wait::warp, site, vote, mask).mask;
  return {running->warp().yes & lanes, lanes};
}

Bits cudakit_shuffle(unsigned mask, Bits value, unsigned source_lane, Site site) {
  unsigned lanes = running->wait(Wait::warp, site, value, mask).mask;
  return lanes >> source_lane & 1 ? running->warp().values[source_lane] : 0;
}

unsigned cudakit_gather(unsigned mask, Bits value, Bits values[32], Site site) {
  unsigned lanes = running->wait(Wait::warp, site, value, mask).mask;
  std::copy_n(running->warp().values, 32, values);
  return lanes;
}

unsigned cudakit_active_lanes(Site site) { return running->keep_step(site); }

// These two are for _lockstep.py: its form of the one above, and the wait before each turn of a loop.
unsigned cudakit_lanes_in_step() { return running->keep_step(THIS_FRAME); }
void __sanitizer_cov_trace_pc() { running->keep_step(THIS_FRAME); }

void cudakit_relax() { running->relax(); }

void cudakit_fence() {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (running->checker) running->checker->publish();
  running->relax();
}

void cudakit_set_conditional(Bits handle, unsigned value) {
  running->grid->launch.driver->set_conditional(handle, value);
}

Bits cudakit_nanoseconds() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000ull + now.tv_nsec;
}

bool cudakit_is_shared(const void* address) {
  return Size(static_cast<const char*>(address) - running->shared_memory) <
         running->grid->program.table->shared_size;
}

bool cudakit_is_cooperative() { return running->grid->launch.is_cooperative; }

void cudakit_trap(Site site) { running->fail(launch_failed, site, "__trap() was called"); }

// The linker's --wrap sends an image's calls of the C library here.

[[noreturn]] void __wrap___assert_fail(const char* condition, const char* file, unsigned line, const char*) {
  running->fail(assertion_failed, {file, line}, format("assertion `%s` failed", condition));
}

// This takes no lock of stdio, which a bad pointer among the arguments would leave held.
int __wrap_printf(const char* pattern, ...) {
  va_list arguments;
  va_start(arguments, pattern);
  char* text;
  int size = vasprintf(&text, pattern, arguments);
  va_end(arguments);
  if (size < 0) return size;
  size = write(STDOUT_FILENO, text, size);
  free(text);
  return size;
}

void* __wrap_malloc(Size size) {
  void* memory = malloc(size);
  if (memory && running->checker) Checker::note_malloc(memory, size);
  return memory;
}

void __wrap_free(void* memory) {
  if (memory && running->checker) running->checker->note_free(memory, __builtin_return_address(0));
  free(memory);
}

// The forms of new and delete.
void* __wrap__Znwm(Size) __attribute__((alias("__wrap_malloc")));
void* __wrap__Znam(Size) __attribute__((alias("__wrap_malloc")));
void __wrap__ZdlPv(void*) __attribute__((alias("__wrap_free")));
void __wrap__ZdaPv(void*) __attribute__((alias("__wrap_free")));

}  // extern "C"
}  // namespace cudakit
#pragma GCC visibility pop
