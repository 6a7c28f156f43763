// A loaded image, as the runtime sees it.
#pragma once

#include "../abi.h"
#include "../include/cudakit/runtime.h"

namespace cudakit::runtime {

// The driver's statuses that the runtime reports.
enum Status {
  invalid_image = 200,
  illegal_address = 700,
  out_of_resources = 701,
  assertion_failed = 710,
  misaligned_address = 716,
  launch_failed = 719,
  not_supported = 801,
};

struct Program : Image {
  ~Program();
  bool holds(uintptr_t address) const { return address - start < end - start; }
  // The source line of the instruction at an address. Its file is null outside the user's code.
  Site site_of(uintptr_t code) const;

  void* library = nullptr;
  const ImageTable* table = nullptr;
  unsigned checks = 0;
  bool is_in_lockstep = false;
  uintptr_t start = 0, end = 0;  // of the mapped segments
  uintptr_t code_end = 0;
  std::vector<LineRow> lines;  // by address
};

// The variable of any loaded image that holds this address, if there is one.
Allocation variable_at(uintptr_t address);

}  // namespace cudakit::runtime
