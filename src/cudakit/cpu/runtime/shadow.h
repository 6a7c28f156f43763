// What one launch remembers about global memory, in order to find races: each word's last write and one read.
#pragma once

#include <atomic>
#include <cstdlib>
#include <map>
#include <mutex>

#include "order.h"

namespace cudakit::runtime {

struct Free {
  void operator()(void* memory) const { free(memory); }
};

// calloc leaves alone the pages that are never touched.
template <class T> std::unique_ptr<T[], Free> zeroed(size_t count) {
  std::unique_ptr<T[], Free> memory(static_cast<T*>(calloc(count, sizeof(T))));
  if (!memory) throw std::bad_alloc();
  return memory;
}

class Shadow {
 public:
  // From the low bits up: a stamp's thread and kind, the word's bytes that were touched, the place in
  // the code, the time since the block began, and the block's number plus 1. It is 0 for no access.
  using Record = uint64_t;
  static constexpr unsigned bytes_shift = time_shift, code_shift = bytes_shift + 4;

  // Records are made for one page of memory at a time, when the launch first writes or reads it.
  static constexpr size_t page_bytes = 1024;
  struct Page {
    std::atomic<Record> words[page_bytes / 4];
  };
  struct Slot {
    std::atomic<Page*> writes, reads;
  };

  // When a block last ran a fence or took a lock, and when it last made any atomic or volatile access.
  struct Signals {
    std::atomic<uint64_t> fenced, signalled;
    char rest_of_line[48];
  };

  // The state of one host thread. Other host threads read only `store`.
  struct alignas(64) Worker {
    std::atomic<uintptr_t> store = 0;  // the address of a recorded store that may not have happened yet
    Page *next = nullptr, *end = nullptr;
  };

  Shadow(const Program& program, uint64_t block_count);
  ~Shadow();

  Worker* add_worker();
  // The slots for an allocation's pages. Null if races are not looked for.
  Slot* slots_for(uintptr_t start, size_t size);
  // Makes the page if need be. Null once the launch has touched more memory than is watched.
  Page* page_in(std::atomic<Page*>& slot, Worker& worker);
  bool is_being_stored(uintptr_t address, const Worker& asker);
  // Clears all records. Call this only while every block is waiting at a grid barrier.
  void forget();

  unsigned age_shift, block_shift;
  uint64_t age_limit = 0;  // a block that has ticked this often is no longer watched
  std::unique_ptr<Signals[], Free> signals;

 private:
  std::mutex mutex;
  std::map<uintptr_t, std::unique_ptr<Slot[], Free>> slots;
  std::vector<std::unique_ptr<Worker>> workers;
  std::vector<Page*> slabs;
};

}  // namespace cudakit::runtime
