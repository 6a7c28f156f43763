// Asynchronous copies such as cp.async. The bytes move at once, and only the checker treats them as in
// flight.
#include <cstring>

#include "block.h"

namespace cudakit::runtime {

void Checker::start_copy(uintptr_t target, size_t size, const void* barrier) {
  if (!(checks & async_copies) || !holds(shared.start, shared.size, target, size)) return;
  Copy copy{target - shared.start, size, barrier, 0};
  for_each_cell(copy.offset, size, [](Cell& cell, uintptr_t, size_t) { cell.write.stamp |= in_flight; });
  (barrier ? tied_copies : copies[thread]).push_back(copy);
}

// For a thread that waits, the copy counts as its write at this moment, so other threads need a barrier after
// the wait.
void Checker::land(const Copy& copy, bool is_waiter) {
  for_each_cell(copy.offset, copy.size, [&](Cell& cell, uintptr_t, size_t) {
    Stamp& stamp = cell.write.stamp;
    if (stamp & in_flight) stamp = is_waiter ? order.stamp(thread, is_write) : stamp - in_flight;
  });
}

void Checker::commit_copies() {
  for (Copy& copy : copies[thread]) ++copy.groups_since;
}

void Checker::wait_for_copies(unsigned groups_left) {
  auto& own = copies[thread];
  auto copy = own.begin();
  for (; copy != own.end() && copy->groups_since > groups_left; ++copy) land(*copy, true);
  own.erase(own.begin(), copy);
}

void Checker::tie_copies_to(const void* barrier) {
  for (Copy& copy : copies[thread]) tied_copies.push_back({copy.offset, copy.size, barrier, 0});
  copies[thread].clear();
}

void Checker::land_copies_of(const void* barrier) {
  auto landed = std::partition(tied_copies.begin(), tied_copies.end(),
                               [&](const Copy& copy) { return copy.barrier != barrier; });
  std::for_each(landed, tied_copies.end(), [&](const Copy& copy) { land(copy, false); });
  tied_copies.erase(landed, tied_copies.end());
}

}  // namespace cudakit::runtime

using cudakit::runtime::active;

#pragma GCC visibility push(default)
namespace cudakit {
extern "C" {

void cudakit_copy_async(void* to, Size padded_size, const void* from, Size size, void* barrier) {
  size = std::min(size, padded_size);
  if (active) {
    const void* caller = __builtin_return_address(0);
    Size unit = padded_size == 4 || padded_size == 8 ? padded_size : 16;
    active->check_alignment(to, unit, "asynchronous copy", caller);
    if (size) active->check_alignment(from, unit, "asynchronous copy", caller);
    active->access_slowly(uintptr_t(from), size, is_read, caller);
    active->access_slowly(uintptr_t(to), padded_size, is_write, caller);
    active->start_copy(uintptr_t(to), padded_size, barrier);
  }
  memmove(to, from, size);
  memset(static_cast<char*>(to) + size, 0, padded_size - size);
}

void cudakit_commit_copies() {
  if (active) active->commit_copies();
}

void cudakit_wait_for_copies(unsigned groups_left) {
  if (active) active->wait_for_copies(groups_left);
}

void cudakit_tie_copies_to(void* barrier) {
  if (active) active->tie_copies_to(barrier);
}

}  // extern "C"
}  // namespace cudakit
#pragma GCC visibility pop
