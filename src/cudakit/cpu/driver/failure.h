// How a call fails: it throws a status, with a message that cuGetErrorString then gives.
#pragma once

#include <cstdarg>
#include <cstdio>
#include <string>

#include "driver.h"

struct Failure {
  CUresult status = CUDA_SUCCESS;
  std::string message;
};

[[noreturn]] __attribute__((format(printf, 2, 3))) void fail(CUresult status, const char* format, ...) {
  char message[2048];
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  throw Failure{status, message};
}

[[noreturn]] void lack(const char* what) { fail(CUDA_ERROR_NOT_SUPPORTED, "the CPU device lacks %s", what); }

#define REQUIRE_ELSE(holds, status, ...) ((holds) ? void() : fail(CUDA_ERROR_##status, __VA_ARGS__))
#define REQUIRE(holds, ...) REQUIRE_ELSE(holds, INVALID_VALUE, __VA_ARGS__)
