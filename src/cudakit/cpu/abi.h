// What the CPU device's driver needs in order to run a built image.
//
// An image is a host ELF shared object that the compile step made. The block runtime (runtime/, a
// library that both the driver and each image link to) loads it and runs its kernels on all cores.
// Statuses are the driver's CUresult values. All functions may be called from any thread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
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
  std::string name;  // as in the source, for messages
  std::vector<Parameter> parameters;
  size_t parameter_bytes;
  size_t static_shared_bytes;
  unsigned max_threads;  // from __launch_bounds__, else max_block_threads
  const Program* program;
  size_t index;  // in the program
  bool marks_writes;  // in Allocation::written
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

// When the check for uninitialized reads is on, new device memory is filled with this pattern. It is a NaN as
// a half, a float and a double.
constexpr uint32_t unwritten_pattern = 0x7ff9fdb5;

struct Allocation {
  uintptr_t start = 0;
  size_t size = 0;  // as asked for, not rounded up; 0 if there is no such allocation
  bool is_freed = false;
  std::shared_ptr<char> written;  // a flag for each byte; null if all count as written
};

// What a texture object or a surface object stands for.
struct Texture {
  enum Number { unsigned_integer, signed_integer, floating };
  enum AddressMode { wrap, clamp, mirror, border };
  struct Level {
    char* start;
    size_t extents[3], pitch;  // an axis that it lacks has the extent 1
  };

  std::vector<Level> levels;
  Number number;
  unsigned channel_bytes, channels;
  AddressMode address_modes[3];
  bool is_surface, is_normalized, is_read_as_integer, is_srgb, blends_texels, blends_levels;
  float level_bias, first_level, last_level, border_color[4];
};

// What running kernels ask of the driver, from the runtime's threads.
struct Driver {
  // The memory that a kernel may reach (device, pinned, registered, managed, pool) with the greatest
  // start <= address, even if it ends before the address. A freed allocation is returned for as long
  // as the driver keeps its addresses out of use. Only checked kernels ask, and they cache the answer
  // until their launch ends.
  virtual Allocation allocation_before(uintptr_t address) = 0;
  virtual std::optional<Texture> texture(uint64_t handle) = 0;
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
// report: 700 (illegal address), 710 (assert), 716 (misaligned), 719 (trap, race, broken barrier,
// unwritten memory), 801 (an instruction that the device lacks).
Outcome run(const Launch& launch);

}  // namespace cudakit::runtime
#pragma GCC visibility pop
