// Turns a kernel's crash into a failed launch.
#pragma once

#include <string>
#include <vector>

namespace cudakit::runtime {

// While one lives, its host thread can handle a fault even when a fiber's stack is full.
class SignalStack {
 public:
  SignalStack();
  ~SignalStack();

 private:
  std::vector<char> memory;
};

__attribute__((format(printf, 1, 2))) std::string format(const char* pattern, ...);

}  // namespace cudakit::runtime
