// What kernels call: barriers, warp operations, and their part of the C library.
#include <time.h>
#include <unistd.h>

#include <algorithm>
#include <cfenv>
#include <cmath>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "../include/cudakit/rounding.h"
#include "block.h"

using namespace cudakit::runtime;

namespace {

// The operands are volatile so that the arithmetic stays between the two changes of mode.
template <class T> T compute(char operation, int mode, volatile T a, volatile T b, volatile T c) {
  std::fesetround(mode);
  switch (operation) {
    case '+': a = a + b; break;
    case '*': a = a * b; break;
    case '/': a = a / b; break;
    case 'f': a = std::fma(a, b, c); break;
    default: a = std::sqrt(a);
  }
  std::fesetround(FE_TONEAREST);
  return a;
}

}  // namespace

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

// _lockstep.py inserts these two. The first replaces cudakit_active_lanes, and the second is the wait before
// each iteration of a loop.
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

Size cudakit_shared_address() { return Size(running->shared_memory); }

bool cudakit_is_shared(const void* address) {
  return Size(static_cast<const char*>(address) - running->shared_memory) <
         running->grid->program.table->shared_size;
}

bool cudakit_is_cooperative() { return running->grid->launch.is_cooperative; }

bool cudakit_is_local(const void* address) {
  return Size(static_cast<const char*>(address) - running->stacks.memory) < running->stacks.size;
}

unsigned cudakit_dynamic_shared_bytes() { return running->grid->launch.dynamic_shared_bytes; }

bool cudakit_swap_carry(bool carry) { return std::exchange(running->thread().carry, carry); }

double cudakit_round_directed(char operation, Rounding mode, bool is_float, double a, double b, double c) {
  constexpr int modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_UPWARD, FE_DOWNWARD};
  return is_float ? compute<float>(operation, modes[mode], a, b, c)
                  : compute<double>(operation, modes[mode], a, b, c);
}

void cudakit_trap(Site site) { running->fail(launch_failed, site, "__trap() was called"); }

void cudakit_lack(const char* what, Site site) {
  running->fail(not_supported, site, format("the CPU device lacks %s", what));
}

void cudakit_exit_thread() { running->exit_thread(); }

// The linker's --wrap sends an image's calls of the C library here.

[[noreturn]] void __wrap___assert_fail(const char* condition, const char* file, unsigned line, const char*) {
  running->fail(assertion_failed, {file, line}, format("assertion `%s` failed", condition));
}

// This avoids stdio's lock, which would stay held if a bad pointer among the arguments caused a fault.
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
  if (memory && active) Checker::note_malloc(memory, size);
  return memory;
}

void __wrap_free(void* memory) {
  if (memory && active) active->note_free(memory, __builtin_return_address(0));
  free(memory);
}

// The host's C library need not put -0 below +0.
double __wrap_fmax(double a, double b) { return larger(a, b); }
double __wrap_fmin(double a, double b) { return smaller(a, b); }
float __wrap_fmaxf(float a, float b) { return larger(a, b); }
float __wrap_fminf(float a, float b) { return smaller(a, b); }

// The forms of new and delete.
void* __wrap__Znwm(Size) __attribute__((alias("__wrap_malloc")));
void* __wrap__Znam(Size) __attribute__((alias("__wrap_malloc")));
void __wrap__ZdlPv(void*) __attribute__((alias("__wrap_free")));
void __wrap__ZdaPv(void*) __attribute__((alias("__wrap_free")));

}  // extern "C"
}  // namespace cudakit
#pragma GCC visibility pop
