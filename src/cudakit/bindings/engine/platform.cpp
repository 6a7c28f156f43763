#include "platform.h"

#ifdef _WIN32
#include <windows.h>

bool copy_if_readable(void* target, void* source, size_t size) {
  return ReadProcessMemory(GetCurrentProcess(), source, target, size, nullptr);
}

bool is_code(const void* address) {
  constexpr DWORD executable = PAGE_EXECUTE | PAGE_EXECUTE_READ | PAGE_EXECUTE_READWRITE | PAGE_EXECUTE_WRITECOPY;
  MEMORY_BASIC_INFORMATION region;
  return VirtualQuery(address, &region, sizeof region) && region.Protect & executable;
}
#else
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstring>

bool copy_if_readable(void* target, void* source, size_t size) {
  iovec to{target, size}, from{source, size};
  ssize_t copied = process_vm_readv(getpid(), &to, 1, &from, 1, 0);
  if (copied < 0 && errno != EFAULT) return std::memcpy(target, source, size);  // A sandbox may forbid the call.
  return copied == static_cast<ssize_t>(size);
}

bool is_code(const void* address) {
  std::FILE* regions = std::fopen("/proc/self/maps", "re");
  if (!regions) return false;
  uintptr_t wanted = reinterpret_cast<uintptr_t>(address), start, end;
  char modes[5];
  bool is_found = false;
  while (!is_found && std::fscanf(regions, "%lx-%lx %4s%*[^\n]", &start, &end, modes) == 3)
    is_found = start <= wanted && wanted < end;
  std::fclose(regions);
  return is_found && modes[2] == 'x';
}
#endif
