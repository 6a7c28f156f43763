// The checker's part for races in global memory.
//
// Within a block the rules are those of shared memory. Between blocks, a write is ordered before an access
// if its block has since run a fence or taken a lock, and the other block has made an atomic or volatile
// access. That asks less than CUDA does, so it can miss a race but never invents one.
#include "block.h"

namespace cudakit::runtime {
namespace {

using Record = Shadow::Record;

// Marks a word to which unordered threads have stored the same value, so that any of them may read it. It
// reuses the is_lock bit, because lock operations are never recorded.
constexpr Record is_agreed = is_lock << kind_shift;

unsigned bytes_of(Record record) { return record >> Shadow::bytes_shift & 15; }

Record load(const std::atomic<Shadow::Page*>& slot, uintptr_t address) {
  Shadow::Page* page = slot.load(std::memory_order_acquire);
  return page ? page->words[address % Shadow::page_bytes / 4].load(std::memory_order_acquire) : 0;
}

void store(const std::atomic<Shadow::Page*>& slot, uintptr_t address, Record record) {
  slot.load()->words[address % Shadow::page_bytes / 4].store(record, std::memory_order_release);
}

}  // namespace

void Checker::publish() {
  settle();
  order.publish(thread);
  if (shadow->signals) shadow->signals[block_number].fenced.store(age(), std::memory_order_release);
}

void Checker::acquire() {
  settle();
  order.acquire(thread);
  has_acquired = true;
  if (shadow->signals) shadow->signals[block_number].signalled.store(age(), std::memory_order_release);
}

// A call is at least four bytes long, so the rounded address still lies in it.
inline Checker::Access Checker::access_of(Record record) const {
  uint64_t age = record >> shadow->age_shift & (shadow->age_limit - 1);
  uintptr_t code = record % (Record(1) << shadow->age_shift) >> Shadow::code_shift << 2;
  return {order.block_time + (age << time_shift) + (record & ~is_agreed) % (1 << time_shift),
          reinterpret_cast<const void*>(image_start + code + 1)};
}

// Only a plain write needs a fence before the atomic that signals it. Reads and atomics do not.
inline bool Checker::precedes(Record earlier) const {
  uint64_t other_block = (earlier >> shadow->block_shift) - 1;
  unsigned kind = kind_of(earlier);
  if (other_block == block_number) {
    Stamp stamp = access_of(earlier).stamp;
    if (order.precedes(stamp, thread)) return true;
    bool has_signalled =
        !is_plain(kind) || (kind == is_read && order.has_acquired_since(thread_of(stamp), stamp));
    return has_signalled && order.has_acquired_since(thread, stamp);
  }
  if (!has_acquired || !is_plain(kind)) return has_acquired;
  Shadow::Signals& signals = shadow->signals[other_block];
  uint64_t age = earlier >> shadow->age_shift & (shadow->age_limit - 1);
  return age < (kind == is_read ? signals.signalled : signals.fenced).load(std::memory_order_acquire);
}

inline bool Checker::races(Record earlier, Record later) const {
  if (!(bytes_of(earlier) & bytes_of(later)) || precedes(earlier)) return false;
  unsigned first = kind_of(earlier), second = kind_of(later);
  if ((first == is_read || second == is_read) && (first | second) & is_monotone) return false;
  bool is_same_block = (earlier ^ later) >> shadow->block_shift == 0;
  return is_same_block ? !Order::may_overlap(earlier, later) : is_plain(first) || is_plain(second);
}

Checker::Race Checker::race_of(uintptr_t address, Record earlier, Record later) const {
  return {address + __builtin_ctz(bytes_of(earlier) & bytes_of(later)), access_of(earlier), access_of(later),
          (earlier >> shadow->block_shift) - 1};
}

void Checker::check_global_races(const Range& range, uintptr_t address, size_t size, unsigned kind,
                                 const void* caller) {
  uintptr_t code = uintptr_t(caller) - 1 - image_start;
  if (age() >= shadow->age_limit || code >= code_size) return;
  records_time = order.now;
  block_and_age = (block_number + 1) << shadow->block_shift | age() << shadow->age_shift;
  Record common = block_and_age | code / 4 << Shadow::code_shift | kind % 32 << kind_shift | thread;
  if (kind & is_write) {
    settle();
    worker->store.store(address, std::memory_order_relaxed);
  }
  for (uintptr_t at = address / 4 * 4, end = address + size; at < end; at += 4) {
    Shadow::Slot& slot = range.slot_of(at);
    if (!shadow->page_in(kind & is_write ? slot.writes : slot.reads, *worker)) return;
    unsigned bytes = (15 << (at < address ? address - at : 0)) & (15 >> (end - at < 4 ? 4 - (end - at) : 0));
    Record record = common | bytes << Shadow::bytes_shift;
    kind & is_write ? check_global_write(slot, at, record) : check_global_read(slot, at, record);
  }
}

inline void Checker::check_global_read(Shadow::Slot& slot, uintptr_t address, Record record) {
  Record write = load(slot.writes, address), read = load(slot.reads, address);
  if (!(write & is_agreed) && races(write, record)) {
    // Two blocks that store at the same moment may each miss the other's record.
    auto holds_word = [&](auto run) { return run.first <= address / 4 && address / 4 < run.second; };
    bool is_also_ours = (write ^ record) >> shadow->block_shift && !(kind_of(write) & is_atomic) &&
                        std::any_of(written_words.begin(), written_words.end(), holds_word);
    if (!is_also_ours) report(race_of(address, write, record));
    store(slot.writes, address, write | is_agreed);
  }
  // An unordered read stays, since it can still race with this thread's next write.
  if (!read || precedes(read)) store(slot.reads, address, record);
}

inline void Checker::check_global_write(Shadow::Slot& slot, uintptr_t address, Record record) {
  Record write = load(slot.writes, address), read = load(slot.reads, address);
  bool is_update = kind_of(record) & is_atomic;
  // This is another atomic of the same kind, as in a histogram. Keeping the old record avoids a write to a
  // contended cache line.
  if (is_update && !read && kind_of(write) == kind_of(record) && (write ^ record) & block_mask) return;
  bool is_race = races(write, record);
  bool is_new_to_block = (write ^ record) >> shadow->block_shift;
  bool is_shared = is_race || write & is_agreed || (write && is_new_to_block && !precedes(write));
  if (!is_update && is_new_to_block && !(write & is_agreed)) note_written(address / 4, 1);
  store(slot.writes, address, !is_update && is_shared ? record | is_agreed : record);

  for (Record earlier : {is_race ? write : 0, races(read, record) ? read : 0}) {
    if (!earlier) continue;
    Race race = race_of(address, earlier, record);
    if (is_update || kind_of(earlier) & is_atomic) report(race);
    // If another block's store is on its way, a change of value would prove nothing.
    if (!is_shared || !shadow->is_being_stored(address, *worker))
      suspect(race, __builtin_popcount(bytes_of(earlier) & bytes_of(record)));
  }
  // Other threads' atomics will not race with this one, but they do with the plain write before it.
  if (is_update && kind_of(write) == is_write && shadow->page_in(slot.reads, *worker))
    store(slot.reads, address, write);
}

}  // namespace cudakit::runtime
