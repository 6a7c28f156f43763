#pragma once

#include <map>
#include <set>
#include <thread>

#include "object.h"

namespace cudakit::cpu {

struct Stream;

// A context is never freed, so threads' stacks and other objects can point to a destroyed one.
struct Context : Handled<CUcontext, CUDA_ERROR_INVALID_CONTEXT> {
  static constexpr const char* noun = "context";

  const CUdevice device;
  bool is_active = false;
  unsigned flags = 0;
  unsigned retains = 0;  // of a primary context
  std::map<CUlimit, size_t> limits;
  CUfunc_cache cache_config = CU_FUNC_CACHE_PREFER_NONE;
  std::set<Context*> peers;

  std::shared_ptr<Stream> legacy_stream;
  std::map<std::thread::id, std::shared_ptr<Stream>> per_thread_streams;
  std::set<Stream*> busy_streams;  // those with unfinished work, destroyed ones too
  Failure fault;                   // the first since the last one was reported

  explicit Context(CUdevice device) : device(device) {}
  void activate();
  void deactivate();
  void wait_until_idle();
  // Unlike on a GPU, the sync that reports a fault also clears it, so that a test suite can go on.
  void report_fault();
  // A query leaves it, because code that polls often ignores what is not "not ready".
  void require_no_fault() const;
};

Context& current_context();
Context& context_or_current(CUcontext handle);
Context& primary_context(CUdevice device);

}  // namespace cudakit::cpu
