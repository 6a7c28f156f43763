#include "shared_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

namespace cudakit::cpu {
namespace {

constexpr char file_format[16] = "cudakit cpu 1";
constexpr int read_write = PROT_READ | PROT_WRITE;
constexpr int private_pages = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

void require_of_system(bool succeeded, const char* call) {
  if (!succeeded) fail(CUDA_ERROR_OUT_OF_MEMORY, "%s failed: %s", call, std::strerror(errno));
}

int duplicate(int descriptor) {
  int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
  require_of_system(copy >= 0, "dup");
  return copy;
}

}  // namespace

size_t page_size() {
  static const size_t size = sysconf(_SC_PAGESIZE);
  return size;
}

SharedFile::SharedFile(Kind kind, size_t size, CUmemLocation location)
    : header{{}, kind, size, location}, file(memfd_create("cudakit", MFD_CLOEXEC)) {
  require_of_system(file >= 0, "memfd_create");
  std::memcpy(header.format, file_format, sizeof file_format);
  bool is_ready =
      write(file, &header, sizeof header) == sizeof header && !ftruncate(file, page_size() + size);
  if (!is_ready) close(file);
  require_of_system(is_ready, "sizing shared memory");
}

SharedFile::SharedFile(Kind kind, int descriptor) {
  bool is_ours = pread(descriptor, &header, sizeof header, 0) == sizeof header &&
                 !std::memcmp(header.format, file_format, sizeof file_format) && header.kind == kind;
  require(is_ours, CUDA_ERROR_UNKNOWN,
          "the file descriptor %d is not this kind of export from the CPU device", descriptor);
  file = duplicate(descriptor);
}

SharedFile::~SharedFile() { close(file); }

int SharedFile::new_descriptor() const { return duplicate(file); }

ino_t SharedFile::identity() const {
  struct stat status;
  require_of_system(!fstat(file, &status), "fstat");
  return status.st_ino;
}

void SharedFile::grow_to(size_t size) {
  require_of_system(!ftruncate(file, page_size() + size), "sizing shared memory");
  header.size = size;
}

void SharedFile::discard(size_t offset, size_t size) {
  fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, page_size() + offset, size);
}

void SharedFile::map_at(CUdeviceptr address, size_t offset, size_t size) const {
  void* start = reinterpret_cast<void*>(address);
  require_of_system(
      mmap(start, size, read_write, MAP_SHARED | MAP_FIXED, file, page_size() + offset) == start, "mmap");
}

void require_descriptor_type(CUmemAllocationHandleType type) {
  if (type != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) lack("shareable handles other than file descriptors");
}

CUdeviceptr map_pages(size_t size) {
  void* start = mmap(nullptr, size, read_write, private_pages, -1, 0);
  require_of_system(start != MAP_FAILED, "mmap");
  return reinterpret_cast<CUdeviceptr>(start);
}

CUdeviceptr reserve_pages(size_t size, size_t alignment, CUdeviceptr wish) {
  if (wish) {
    void* start = mmap(reinterpret_cast<void*>(wish), size, read_write, private_pages, -1, 0);
    if (reinterpret_cast<CUdeviceptr>(start) == wish) return wish;
    if (start != MAP_FAILED) munmap(start, size);
  }
  // Linux hands out addresses downwards. Leaving room above lets a range grow in place.
  constexpr size_t room_to_grow = size_t(1) << 30, largest = size_t(1) << 46;
  require(size < largest && alignment < largest, CUDA_ERROR_OUT_OF_MEMORY,
          "there are not that many addresses");
  size_t span = alignment + size + room_to_grow;
  CUdeviceptr first = map_pages(span), start = round_up(first, alignment);
  unmap_pages(first, start - first);
  unmap_pages(start + size, first + span - start - size);
  return start;
}

void clear_pages(CUdeviceptr address, size_t size) {
  mmap(reinterpret_cast<void*>(address), size, read_write, private_pages | MAP_FIXED, -1, 0);
}

void unmap_pages(CUdeviceptr address, size_t size) { munmap(reinterpret_cast<void*>(address), size); }

}  // namespace cudakit::cpu
