// What an image and the block runtime know of each other. A change here needs a new image_format.
// Like every header that all kernels get, it includes nothing: the host's headers are slow to read,
// and they declare names that a kernel written for NVRTC is free to use.
#pragma once

#pragma GCC visibility push(default)
namespace cudakit {

constexpr unsigned image_format = 2;

using Size = __SIZE_TYPE__;
using Bits = unsigned long long;

// A place in the user's source.
struct Site {
  const char* file;
  unsigned line, column = 0;  // only barriers need the column, to tell two on one line apart
};

// The compiler writes one of these for each kernel.
struct Entry {
  void (*run_thread)(char* parameters);
  void (*probe)();  // never called: its symbol spells the parameters' types
  Size max_threads, parameter_count;
  const Size *offsets, *sizes;
};

// The compile step writes these rows, in which every member takes eight bytes.
struct KernelRow {
  const char *symbol, *name;
  const Entry* entry;
  Size shared_bytes;
};
struct VariableRow {
  const char* symbol;
  Size address, size;
};
struct SharedRow {
  const char* name;  // empty for the compiler's own guard variables
  Size offset, size;  // the size is 0 for dynamic shared memory
};
struct LineRow {
  Size address;
  Site site;
};
template <class Row> struct Rows {
  const Row *first, *last;
  const Row* begin() const { return first; }
  const Row* end() const { return last; }
};

// An image's one exported symbol, cudakit_image.
struct ImageTable {
  Size format, is_checked;
  Size gap;  // unused bytes on each side of a variable, in a checked image
  char* (*shared_memory)();  // this host thread's copy
  Size shared_size;
  Rows<KernelRow> kernels;
  Rows<VariableRow> variables;
  Rows<SharedRow> shared;
  Rows<LineRow> lines;
};

struct Votes {
  unsigned yes, voters;  // counts for a block, lane masks for a warp
};

extern "C" {
Votes cudakit_sync_block(bool vote, Site site);
void cudakit_sync_grid(Site site);
Votes cudakit_sync_warp(unsigned mask, bool vote, Site site);
Bits cudakit_shuffle(unsigned mask, Bits value, unsigned source_lane, Site site);
// Stores each lane's value, and returns the lanes that took part.
unsigned cudakit_gather(unsigned mask, Bits value, Bits values[32], Site site);
unsigned cudakit_active_lanes(Site site);
// Says that this thread may be waiting for another one, which should then get its turn.
void cudakit_relax();
void cudakit_fence();
// Announces an atomic operation to the checker. Locks are made of compare-and-swap and exchange.
void cudakit_check_atomic(const void* address, Size size, bool may_be_lock);
void cudakit_set_conditional(Bits handle, unsigned value);
Bits cudakit_nanoseconds();
bool cudakit_is_shared(const void* address);
bool cudakit_is_cooperative();
[[noreturn]] void cudakit_trap(Site site);
}

}  // namespace cudakit
#pragma GCC visibility pop

// The runtime sets threadIdx and its kin before it starts or resumes a thread, so each thread sees
// constants. This storage model makes a read one instruction.
#define CUDAKIT_PER_THREAD __thread __attribute__((tls_model("initial-exec")))
