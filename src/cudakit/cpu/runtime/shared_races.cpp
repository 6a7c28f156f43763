// The checker's part for shared memory. An access races with a remembered one unless something orders them.
#include "block.h"
#include "warnings.h"

namespace cudakit::runtime {

size_t Checker::size_of(const SharedRow& row) const {
  return row.size ? row.size : block.grid->launch.dynamic_shared_bytes;
}

const SharedRow& Checker::shared_variable_near(size_t offset) const {
  const ImageTable& table = *block.grid->program.table;
  const SharedRow* row = table.shared.first;
  while (row + 1 != table.shared.last && row[1].offset <= offset + table.gap / 2) ++row;
  return *row;
}

void Checker::check_shared(size_t offset, size_t size, unsigned kind, const void* caller) {
  const SharedRow& row = shared_variable_near(offset);
  if (!*row.name) return;
  if (!holds(row.offset, size_of(row), offset, size)) {
    if (!(checks & bounds)) return;
    report(illegal_address, caller,
           format("out-of-bounds %s of %zu bytes at offset %td of the %zu bytes of %s", verb(kind), size,
                  offset - row.offset, size_of(row), row.name));
  }
  if (kind & is_write) settle();
  check_written(shared, shared.start + offset, size, kind, caller);
  // A compare-and-swap loop starts with a plain read, which is no race.
  if (kind & is_lock) return;
  Access access{order.stamp(thread, kind), caller};
  for_each_cell(offset, size,
                [&](Cell& cell, uintptr_t address, size_t size) { check_cell(cell, address, size, access); });
}

void Checker::check_cell(Cell& cell, uintptr_t address, size_t size, Access access) {
  unsigned kind = kind_of(access.stamp);
  if (cell.write.stamp & in_flight) {
    if (!(kind & is_write) && cell.write.stamp - in_flight >= order.block_time)
      report(
          launch_failed, access.caller,
          format("read at %s before the wait for the asynchronous copy that %s started at %s",
                 describe_place(address).c_str(), block.describe_thread(thread_of(cell.write.stamp)).c_str(),
                 describe(site_of(cell.write.caller)).c_str()));
    cell.write.stamp -= in_flight;
  }
  if (kind & is_volatile && checks & volatile_warps) check_volatile_warp(cell, access);

  auto races = [&](const Access& earlier) {
    return checks & shared_races && !order.precedes(earlier.stamp, thread) &&
           !Order::may_overlap(earlier.stamp, access.stamp);
  };
  if (races(cell.write)) {
    Race race{address, cell.write, access, block_number};
    bool are_stores = kind & is_write && !((kind | kind_of(cell.write.stamp)) & is_atomic);
    if (!are_stores) report(race);
    suspect(race, size);
  }
  if (!(kind & is_write)) return record_read(cell, access);
  for (const Access& read : {cell.first_read, cell.last_read})
    if (races(read)) report({address, read, access, block_number});
  // Other threads' atomics will not race with this one, but they do with the plain write before it.
  if (kind & is_atomic && kind_of(cell.write.stamp) == is_write) cell.first_read = cell.write;
  cell.write = access;
}

// Warns of warp-synchronous code. It looks for a lane that stores its own value and then reads another
// lane's, as in a reduction, so polling a flag gives no warning.
void Checker::check_volatile_warp(const Cell& cell, Access access) {
  if (kind_of(access.stamp) & is_write) return void(volatile_stores[thread] = access.stamp);
  Stamp write = cell.write.stamp;
  if (has_warned || volatile_stores[thread] < order.barrier_time || kind_of(write) & is_atomic ||
      thread_of(write) / 32 != thread / 32 || order.precedes(write, thread))
    return;
  has_warned = true;
  warn(format("kernel '%s' at %s: a lane reads volatile shared memory that another lane wrote at %s, with no "
              "__syncwarp() between. GPUs since Volta need not run a warp's lanes in step.",
              block.grid->kernel.name, describe(site_of(access.caller)).c_str(),
              describe(site_of(cell.write.caller)).c_str()));
}

}  // namespace cudakit::runtime
