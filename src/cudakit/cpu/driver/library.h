// Libraries and their kernels, which belong to no context, and their copies in each context.
#pragma once

#include "memory.h"

namespace cudakit::cpu {

struct Kernel;
struct Module;

using FunctionAttributes = std::map<CUfunction_attribute, int>;

struct Function : Handled<CUfunction> {
  static constexpr const char* noun = "function";

  Module& module;
  Kernel& kernel;
  const runtime::Kernel& code;
  FunctionAttributes attributes;  // they override the kernel's

  Function(Module& module, Kernel& kernel, const runtime::Kernel& code);
  int attribute(CUfunction_attribute name) const;
};

// The handle may be a kernel's, which then gives its function in the context, or else the current one.
Function& function_of(CUfunction handle, Context* context = nullptr);
std::shared_ptr<const runtime::Image> image_of(const Function& function);
CUkernel kernel_of(const Function& function);

// How many blocks of a function fit on one multiprocessor.
int resident_blocks(const Function& function, int block_threads, size_t dynamic_shared_bytes);

}  // namespace cudakit::cpu
