#include "launch.h"

#include <sched.h>

#include <algorithm>
#include <cstring>
#include <system_error>

#include "block.h"

namespace cudakit::runtime {
namespace {

// At most this many blocks are resident at once, so in a larger grid they cannot all wait for each other.
constexpr uint64_t max_resident_blocks = 256;

unsigned core_count() {
  static const unsigned count = [] {
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) ? std::thread::hardware_concurrency()
                                                      : CPU_COUNT(&cores);
  }();
  return count;
}

// Threads that help whichever launch has blocks left. A launch never depends on them, as its own
// thread works too, so a kernel that waits for one on another stream cannot starve it.
class Pool {
 public:
  void run(Grid& grid) {
    std::unique_lock lock(mutex);
    for (; threads + 1 < core_count(); ++threads) std::thread(&Pool::help, this).detach();
    grids.push_back(&grid);
    lock.unlock();
    for (uint64_t i = 1; i < std::min<uint64_t>(grid.block_count, core_count()); ++i) has_work.notify_one();
    grid.work();
    lock.lock();
    withdraw(grid);
    helper_left.wait(lock, [&] { return grid.helpers == 0; });
  }

 private:
  void withdraw(Grid& grid) { grids.erase(std::remove(grids.begin(), grids.end(), &grid), grids.end()); }

  void help() {
    std::unique_lock lock(mutex);
    while (true) {
      has_work.wait(lock, [&] { return !grids.empty(); });
      Grid& grid = *grids.front();
      ++grid.helpers;
      lock.unlock();
      grid.work();
      lock.lock();
      withdraw(grid);
      if (--grid.helpers == 0) helper_left.notify_all();
    }
  }

  std::mutex mutex;
  std::condition_variable has_work, helper_left;
  std::vector<Grid*> grids;
  unsigned threads = 0;
};

}  // namespace

Grid::Grid(const Launch& launch)
    : launch(launch),
      program(*launch.kernel->program),
      kernel(program.table->kernels.first[launch.kernel->index]),
      block_count(uint64_t(launch.grid[0]) * launch.grid[1] * launch.grid[2]),
      block_threads(launch.block[0] * launch.block[1] * launch.block[2]),
      function(program.table->format > 2 ? program.table->functions.first[launch.kernel->index] : nullptr),
      shadow(program, block_count),
      aligned_parameters(launch.kernel->parameter_bytes / sizeof(Chunk) + 1),
      unfinished(block_count) {
  parameters = reinterpret_cast<char*>(aligned_parameters.data());
  std::copy_n(static_cast<const char*>(launch.parameters), launch.kernel->parameter_bytes, parameters);
}

void Grid::work() {
  // Blocks start in order, as scans that look back at earlier blocks expect.
  uint64_t batch = std::clamp<uint64_t>(block_count / (max_cooperative_blocks * core_count()), 1, 64);
  try {
    Block& block = Block::of_this_thread(*this);
    for (uint64_t first; !has_failed && (first = next_block.fetch_add(batch)) < block_count;) {
      for (uint64_t i = first; i < std::min(first + batch, block_count) && !has_failed; ++i) block.run(i);
      if (launch.is_cooperative) leave_barrier();
    }
  } catch (const std::exception& error) {
    fail(out_of_resources, std::string("kernel '") + kernel.name + "' cannot start: " + error.what());
  }
}

void Grid::fail(int status, std::string message) {
  std::lock_guard lock(mutex);
  if (!has_failed.exchange(true)) outcome = {status, std::move(message)};
  barrier_opened.notify_all();
}

void Grid::sync() {
  std::unique_lock lock(mutex);
  uint64_t mine = generation;
  ++arrived;
  open_barrier_if_full();
  barrier_opened.wait(lock, [&] { return generation != mine || has_failed; });
}

void Grid::recruit() {
  std::unique_lock lock(mutex);
  bool may_help = launch.is_cooperative || block_count <= max_resident_blocks;
  if (!may_help || next_block >= block_count || recruits.size() >= block_count) return;
  try {
    recruits.emplace_back(&Grid::work, this);
  } catch (const std::system_error& error) {
    lock.unlock();
    fail(out_of_resources, std::string("no host thread for a block that others wait for: ") + error.what());
  }
}

void Grid::join_recruits() {
  std::unique_lock lock(mutex);
  next_block = block_count;  // after a failure too, so that nobody recruits any more
  lock.unlock();
  for (std::thread& thread : recruits) thread.join();
}

void Grid::leave_barrier() {
  std::lock_guard lock(mutex);
  --unfinished;
  open_barrier_if_full();
}

void Grid::open_barrier_if_full() {
  if (arrived < unfinished) return;
  shadow.forget();
  arrived = 0;
  ++generation;
  barrier_opened.notify_all();
}

Outcome run(const Launch& launch) {
  static Pool& pool = *new Pool;  // never destroyed: its threads run until the process ends
  Grid grid(launch);
  try {
    // Shared memory belongs to a host thread, so blocks that wait for each other need one each.
    for (uint64_t block = 1; launch.is_cooperative && block < grid.block_count; ++block) grid.recruit();
    if (grid.block_count == 1 || launch.is_cooperative) grid.work();
    else pool.run(grid);
  } catch (const std::system_error& error) {
    grid.fail(out_of_resources, std::string("no host threads to run blocks on: ") + error.what());
  }
  grid.join_recruits();
  return std::move(grid.outcome);
}

}  // namespace cudakit::runtime
