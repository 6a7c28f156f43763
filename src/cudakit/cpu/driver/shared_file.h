// Memory that other processes can map: a file with no name.
#pragma once

#include <sys/types.h>

#include "call.h"

namespace cudakit::cpu {

size_t page_size();

inline size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

// The first page holds a header, which tells an importer what the file is. Offsets count from its end.
class SharedFile {
 public:
  enum Kind : uint32_t { pool = 1, physical_memory, event };

  struct Header {
    char format[16];  // carries the version
    Kind kind;
    size_t size;
    CUmemLocation location;
  };
  Header header;

  SharedFile(Kind kind, size_t size, CUmemLocation location = {});
  // Leaves the descriptor to the caller. Fails unless it is of a file of this kind.
  SharedFile(Kind kind, int descriptor);
  SharedFile(const SharedFile&) = delete;
  ~SharedFile();

  int descriptor() const { return file; }
  int new_descriptor() const;
  ino_t identity() const;  // the same in every process
  void grow_to(size_t size);
  void discard(size_t offset, size_t size);
  // Replaces the pages at the address, which must be the caller's.
  void map_at(CUdeviceptr address, size_t offset, size_t size) const;

 private:
  int file;
};

void require_descriptor_type(CUmemAllocationHandleType type);

// Fresh pages of zeros, which take up memory only once they are used.
CUdeviceptr map_pages(size_t size);
// The same, at the wished address if it is free, else at a multiple of the alignment.
CUdeviceptr reserve_pages(size_t size, size_t alignment, CUdeviceptr wish);
void clear_pages(CUdeviceptr address, size_t size);
void unmap_pages(CUdeviceptr address, size_t size);

}  // namespace cudakit::cpu
