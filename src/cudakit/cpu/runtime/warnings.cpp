#include "warnings.h"

#include <unistd.h>

#include <cstdio>
#include <mutex>
#include <set>

namespace cudakit::runtime {
namespace {

// Never destroyed: kernels may run while the process exits.
auto& given = *new std::set<std::string>;
auto& untaken = *new std::set<const char*>;
auto& mutex = *new std::mutex;

}  // namespace

void warn(const std::string& message) {
  std::lock_guard lock(mutex);
  auto [kept, is_new] = given.insert(message);
  untaken.insert(kept->c_str());
  if (is_new) dprintf(STDERR_FILENO, "cudakit: warning: %s\n", message.c_str());
}

// One of the warnings since the last call, or null.
extern "C" __attribute__((visibility("default"))) const char* cudakit_take_warning() {
  std::lock_guard lock(mutex);
  return untaken.empty() ? nullptr : untaken.extract(untaken.begin()).value();
}

}  // namespace cudakit::runtime
