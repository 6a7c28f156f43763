// All that the engine needs from one compiler or operating system.
#pragma once
#include <cstddef>

#ifdef _MSC_VER
#define CUDAKIT_NOINLINE __declspec(noinline)
#else
#define CUDAKIT_NOINLINE [[gnu::noinline]]
#endif

// Copies through a system call, so that a bad address returns false instead of crashing.
bool copy_if_readable(void* target, void* source, size_t size);

// Whether an address lies in executable memory.
bool is_code(const void* address);
