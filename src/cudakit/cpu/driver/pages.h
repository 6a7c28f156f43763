// The host's pages: private ones, and those of a file with no name, which other processes can map.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>

#include "device.h"

constexpr int read_write = PROT_READ | PROT_WRITE;

size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

void require_of_system(bool succeeded, const char* call) {
  REQUIRE_ELSE(succeeded, OUT_OF_MEMORY, "%s failed: %s", call, std::strerror(errno));
}

void* map_zeros(CUdeviceptr wish, size_t size, int flags = 0) {
  flags |= MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  return mmap(reinterpret_cast<void*>(wish), size, read_write, flags, -1, 0);
}

void clear_pages(CUdeviceptr address, size_t size) { map_zeros(address, size, MAP_FIXED); }
void unmap_pages(CUdeviceptr address, size_t size) { munmap(reinterpret_cast<void*>(address), size); }

// Fresh pages of zeros, which take up memory only once they are used.
CUdeviceptr map_pages(size_t size) {
  void* start = map_zeros(0, size);
  require_of_system(start != MAP_FAILED, "mmap");
  return CUdeviceptr(start);
}

// Like map_pages, but at the address `wish` if that is free, and otherwise at a multiple of the alignment.
CUdeviceptr reserve_pages(size_t size, size_t alignment, CUdeviceptr wish) {
  if (wish) {
    void* start = map_zeros(wish, size);
    if (CUdeviceptr(start) == wish) return wish;
    if (start != MAP_FAILED) munmap(start, size);
  }
  // Linux hands out addresses downwards. Leaving room above lets a range grow in place.
  constexpr size_t room_to_grow = size_t(1) << 30, largest = size_t(1) << 46;
  REQUIRE_ELSE(size < largest && alignment < largest, OUT_OF_MEMORY, "the size or alignment is too large");
  size_t span = alignment + size + room_to_grow;
  CUdeviceptr first = map_pages(span), start = round_up(first, alignment);
  unmap_pages(first, start - first);
  unmap_pages(start + size, first + span - start - size);
  return start;
}

struct Descriptor {
  const int number;
  ~Descriptor() { close(number); }
};

int duplicate(int descriptor) {
  int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
  require_of_system(copy >= 0, "dup");
  return copy;
}

// The first page holds a header, which tells an importer what the file is. Offsets count from its end.
struct SharedFile {
  enum Kind : uint32_t { pool = 1, physical_memory, event };
  struct Header {
    char format[16] = "cudakit cpu 1";  // carries the version
    Kind kind;
    size_t size;
    CUmemLocation location;
  } header;
  const Descriptor descriptor;

  SharedFile(Kind kind, size_t size, CUmemLocation location = {})
      : header{.kind = kind, .size = size, .location = location},
        descriptor{memfd_create("cudakit", MFD_CLOEXEC)} {
    require_of_system(descriptor.number >= 0, "memfd_create");
    require_of_system(write(descriptor.number, &header, sizeof header) == sizeof header, "write");
    grow_to(size);
  }

  // Imports a file, and fails unless it is of this kind. The caller still owns the descriptor.
  SharedFile(Kind kind, int exported) : header(header_of(exported, kind)), descriptor{duplicate(exported)} {}
  SharedFile(const SharedFile&) = delete;

  static Header header_of(int exported, Kind kind) {
    Header found, ours;
    bool is_ours = pread(exported, &found, sizeof found, 0) == sizeof found &&
                   !std::memcmp(found.format, ours.format, sizeof ours.format) && found.kind == kind;
    REQUIRE_ELSE(is_ours, UNKNOWN, "the file descriptor %d is not this kind of export from the CPU device",
                 exported);
    return found;
  }

  // The same in every process.
  ino_t identity() const {
    struct stat status;
    require_of_system(!fstat(descriptor.number, &status), "fstat");
    return status.st_ino;
  }

  void export_to(void* output) const {
    int& copy = at(static_cast<int*>(output));
    copy = duplicate(descriptor.number);
  }

  void grow_to(size_t size) {
    require_of_system(!ftruncate(descriptor.number, page_size + size), "sizing shared memory");
    header.size = size;
  }

  void discard(size_t offset, size_t size) {
    fallocate(descriptor.number, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, page_size + offset, size);
  }

  // Replaces the pages at the address, which must be the caller's.
  void map_at(CUdeviceptr address, size_t offset, size_t size) const {
    void* wish = reinterpret_cast<void*>(address);
    void* start = mmap(wish, size, read_write, MAP_SHARED | MAP_FIXED, descriptor.number, page_size + offset);
    require_of_system(start == wish, "mmap");
  }
};

void require_descriptor_type(CUmemAllocationHandleType type) {
  if (type != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) lack("shareable handles other than file descriptors");
}

// Packs or unpacks what one process hands to another. Bytes that are left over are 0.
template <class To, class From>
To bytes_as(const From& from) {
  To to = {};
  std::memcpy(&to, &from, std::min(sizeof to, sizeof from));
  return to;
}
