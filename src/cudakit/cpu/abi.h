// What the CPU device's driver needs in order to run a built image.
//
// An image is a host ELF shared object that the compile step made. The block runtime (runtime/, a
// library that both the driver and each image link to) loads it and runs its kernels on all cores.
// Statuses are the driver's CUresult values. All functions may be called from any thread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace cudakit::runtime {

constexpr unsigned max_block_threads = 1024;
constexpr size_t max_shared_bytes = 227 * 1024;  // static and dynamic together, for one block
constexpr unsigned max_cooperative_blocks = 1024;  // each one takes a host thread

struct Outcome {
  int status = 0;
  std::string message;  // for a kernel: what went wrong, with its name, line, block and thread
};

struct Parameter {
  size_t offset, size;
};

struct Program;  // the runtime's own view of a loaded image

struct Kernel {
  std::string symbol;
  std::vector<Parameter> parameters;
  size_t parameter_bytes;
  size_t static_shared_bytes;
  unsigned max_threads;  // from __launch_bounds__, else max_block_threads
  const Program* program;
  size_t index;  // in the program
};

// A __device__, __constant__ or __managed__ variable.
struct Variable {
  std::string symbol;
  void* address;
  size_t size;
};

// Each load has its own copy of the variables. Hold the image until its launches have ended.
struct Image {
  std::vector<Kernel> kernels;
  std::vector<Variable> variables;
};

// Returns null, and says why, for anything but a host image of this release's format: a GPU
// binary or PTX is "not supported", the rest an invalid image. An image tells its own size.
std::shared_ptr<const Image> load(const void* bytes, Outcome& failure);

struct Allocation {
  uintptr_t start = 0;
  size_t size = 0;  // as asked for, not rounded up; 0 if there is no such allocation
  bool is_freed = false;
};

// What running kernels ask of the driver, from the runtime's threads.
struct Driver {
  // The memory that a kernel may reach (device, pinned, registered, managed, pool) with the greatest
  // start <= address, even if it ends before the address. A freed allocation is returned for as long
  // as the driver keeps its addresses out of use. Only checked kernels ask, and they cache the answer
  // until their launch ends.
  virtual Allocation allocation_before(uintptr_t address) = 0;
  virtual void set_conditional(uint64_t handle, unsigned value) = 0;

 protected:
  ~Driver() = default;
};

// The driver has checked the shape and the shared size against the limits.
struct Launch {
  const Kernel* kernel;
  unsigned grid[3], block[3];
  size_t dynamic_shared_bytes;
  const void* parameters;  // packed as kernel->parameters says, at any alignment
  bool is_cooperative;
  Driver* driver;
};

// Runs all blocks, on the calling thread and the runtime's own pool, and returns when they have
// ended. Launches from several threads run side by side. A failure is one that the next sync should
// report: 700 (illegal address), 710 (assert), 716 (misaligned), 719 (trap, race, broken barrier).
Outcome run(const Launch& launch);

}  // namespace cudakit::runtime
#pragma GCC visibility pop
