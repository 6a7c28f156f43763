// What an image and the block runtime know of each other. A change here needs a new image_format, and
// the runtime must go on serving the older ones.
// Like every header that all kernels get, it includes nothing: the host's headers are slow to read,
// and they declare names that a kernel written for NVRTC is free to use.
#pragma once

#pragma GCC visibility push(default)
namespace cudakit {

constexpr unsigned image_format = 3, oldest_image_format = 2;

using Size = __SIZE_TYPE__;
using Bits = unsigned long long;

// A place in the user's source.
struct Site {
  const char* file;
  unsigned line, column = 0;  // only barriers need the column, to tell two on one line apart
};

// The compiler writes one of these for each kernel.
struct Entry {
  void (*run_thread)(char* parameters, void (*kernel)());  // format 2 ignores the kernel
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
  Site site;  // its column is 1 where the code is CUB's, even if it is inlined at the user's line
};
template <class Row> struct Rows {
  const Row *first, *last;
  const Row* begin() const { return first; }
  const Row* end() const { return last; }
};

// The bits of ImageTable::checks, in the order of _checks.py.
enum Check : unsigned {
  bounds = 1,
  alignment = 2,
  barriers = 4,
  shared_races = 8,
  global_races = 16,
  uninitialized = 32,
  async_copies = 64,
  volatile_warps = 128,
};

// An image's one exported symbol, cudakit_image.
struct ImageTable {
  Size format, checks;  // format 2 has 1 here for the first four checks
  Size gap;  // unused bytes on each side of a variable, in a checked image
  char* (*shared_memory)();  // this host thread's copy
  Size shared_size;
  Rows<KernelRow> kernels;
  Rows<VariableRow> variables;
  Rows<SharedRow> shared;
  Rows<LineRow> lines;
  // From format 3:
  Rows<void (*)()> functions;  // each kernel's
  Size is_in_lockstep;
};

struct Votes {
  unsigned yes, voters;  // counts for a block, lane masks for a warp
};

// What an access does.
enum Kind : unsigned {
  is_read = 0,
  is_write = 1,
  is_atomic = 2,
  is_volatile = 4,
  is_lock = 8,  // compare-and-swap or exchange, of which locks are made
  is_monotone = 16,  // such as atomicMax, which kernels guard with a plain read
  is_exchange = 32,  // its effect does not depend on the old value
};

enum Rounding { rn, rz, ru, rd };  // to nearest even, toward zero, up, down

enum class Element { f16, bf16, tf32, f32, f64, e4m3, e5m2, s4, u4, s8, u8, s32 };

// A warp's D = A B + C, where A is m by k. fragments.h says which elements each lane holds.
struct Product {
  int m, n, k;
  Element a, b, c, d;
  bool saturates;
};

// A place in a texture. The layer of a layered one takes the place of z.
struct Lookup {
  enum Way { fetch, sample, layer, gather } way;
  int axes;
  float at[3], level;
  int index;  // the element to fetch, the layer, or the channel to gather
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
// Comes before an atomic or volatile access that the compiler does not instrument.
void cudakit_announce(const void* address, Size size, unsigned kind);
void cudakit_check_atomic(const void* address, Size size, bool may_be_lock);  // the same, in format 2
void cudakit_check_alignment(const void* address, Size alignment);
void cudakit_set_conditional(Bits handle, unsigned value);
Bits cudakit_nanoseconds();
__attribute__((const)) Size cudakit_shared_address();
bool cudakit_is_shared(const void* address);
bool cudakit_is_cooperative();
bool cudakit_is_local(const void* address);
unsigned cudakit_dynamic_shared_bytes();
// The carry flag of PTX. Returns the old one.
bool cudakit_swap_carry(bool carry);
// The operation is one of + * /, f for a * b + c, and s for the square root of a.
double cudakit_round_directed(char operation, Rounding mode, bool is_float, double a, double b, double c);
[[noreturn]] void cudakit_trap(Site site);
[[noreturn]] void cudakit_lack(const char* what, Site site);
[[noreturn]] void cudakit_exit_thread();

// One of a block's 16 numbered barriers, which opens when `threads` have arrived.
void cudakit_named_barrier(unsigned number, unsigned threads, bool waits, Site site);
// Barriers in shared memory. An arrival returns the state before it, whose top bit is the phase.
void cudakit_mbarrier_init(void* barrier, unsigned count);
Bits cudakit_mbarrier_arrive(void* barrier, int count, int dropped, int expected_bytes);
bool cudakit_mbarrier_test(void* barrier, unsigned phase);

// Copies `size` bytes and pads with zeros. It belongs to the barrier, if any, else to the next group.
void cudakit_copy_async(void* to, Size padded_size, const void* from, Size size, void* barrier);
void cudakit_commit_copies();
void cudakit_wait_for_copies(unsigned groups_left);
void cudakit_tie_copies_to(void* barrier);

void cudakit_multiply(Product product, const void* a, const void* b, const void* c, void* d, Site site);

// Gives four channels, each the bits of a float or an integer.
void cudakit_sample(Bits texture, const Lookup& lookup, unsigned channels[4], Site site);
// The address of a surface's element, whose x counts bytes; null if it is outside and reads as zero.
void* cudakit_surface_element(Bits surface, int x, int y, int z, Size size, int boundary_mode, Site site);
}

}  // namespace cudakit
#pragma GCC visibility pop

// The runtime sets threadIdx and the other built-in variables before it starts or resumes a thread, so each
// thread sees constants. This TLS model makes a read one instruction.
#define CUDAKIT_PER_THREAD __thread __attribute__((tls_model("initial-exec")))
