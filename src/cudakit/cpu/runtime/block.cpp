#include "block.h"

#include <sched.h>

#include <algorithm>
#include <cstring>

#pragma GCC visibility push(default)
CUDAKIT_PER_THREAD cudakit::runtime::Index cudakit_thread_index, cudakit_block_index, cudakit_block_size,
    cudakit_grid_size;
#pragma GCC visibility pop

namespace cudakit::runtime {

CUDAKIT_PER_THREAD Block* running;

namespace {

std::string describe(Index index) { return format("(%u, %u, %u)", index.x, index.y, index.z); }

Index block_index(uint64_t number) {
  Index size = cudakit_grid_size;
  return {unsigned(number % size.x), unsigned(number / size.x % size.y), unsigned(number / size.x / size.y)};
}

bool is_same(Site a, Site b) {
  return a.line == b.line && a.column == b.column &&
         (a.file == b.file || (a.file && b.file && !strcmp(a.file, b.file)));
}

}  // namespace

std::string describe(Site site) {
  return site.file ? format("%s:%u", site.file, site.line) : "an unknown line";
}

Allocation built_in_variables() {
  auto [first, last] =
      std::minmax({&cudakit_thread_index, &cudakit_block_index, &cudakit_block_size, &cudakit_grid_size});
  return {uintptr_t(first), uintptr_t(last + 1) - uintptr_t(first)};
}

std::string Block::describe_thread(unsigned thread) const {
  return "thread " + describe(threads[thread].index);
}

std::string Block::describe_block(uint64_t number) const { return "block " + describe(block_index(number)); }

Block& Block::of_this_thread(Grid& grid) {
  static thread_local auto owner = std::make_unique<Block>();
  Block& block = *owner;
  const Launch& launch = grid.launch;
  block.grid = &grid;
  block.count = grid.block_threads;
  block.stacks.reserve(block.count);
  block.shared_memory = grid.program.table->shared_memory();
  // A GPU neither constructs nor destroys shared variables, so set their guards to "already initialized".
  for (const SharedRow& row : grid.program.table->shared)
    if (!*row.name) block.shared_memory[row.offset] = 1;
  cudakit_grid_size = {launch.grid[0], launch.grid[1], launch.grid[2]};
  cudakit_block_size = {launch.block[0], launch.block[1], launch.block[2]};
  Thread* thread = block.threads;
  for (unsigned z = 0; z < launch.block[2]; ++z)
    for (unsigned y = 0; y < launch.block[1]; ++y)
      for (unsigned x = 0; x < launch.block[0]; ++x, ++thread) {
        thread->index = {x, y, z};
        thread->wait = Wait::nothing;
      }
  block.textures.clear();
  Checker::prepare(block);
  return block;
}

void Block::run(uint64_t number) {
  cudakit_block_index = block_index(number);
  std::fill_n(arrivals, 16, 0);
  started = stacks_used = ready_count = resumed = relaxations = spins = waiting = at_barrier = 0;
  if (checker) checker->start_block(number);
  running = this;
  active = checker.get();
  switch_to_next(&host_fiber);
  running = nullptr;
  active = nullptr;
}

void Block::start_threads() {
  Block& block = *running;
  auto run_thread = block.grid->kernel.entry->run_thread;
  auto function = block.grid->function;
  char* parameters = block.grid->parameters;
  Checker* checker = block.checker.get();
  while (block.started < block.count) {
    block.current = block.started++;
    cudakit_thread_index = block.threads[block.current].index;
    run_thread(parameters, function);
    if (checker) checker->settle();
  }
  void* ended;
  block.switch_to_next(&ended);
}

inline void Block::switch_to_next(void** from) {
  if (started < count) return cudakit_switch(from, stacks.prepare(stacks_used++, start_threads));
  if (resumed == ready_count) end_round();
  current = ready[resumed++];
  Thread& next = threads[current];
  next.wait = Wait::nothing;
  cudakit_thread_index = next.index;
  if (from != &next.fiber) cudakit_switch(from, next.fiber);
}

Thread& Block::wait(Wait reason, Site site, Bits value, unsigned mask) {
  if (checker) checker->settle();
  Thread& thread = threads[current];
  thread.wait = reason;
  thread.site = site;
  thread.value = value;
  thread.mask = mask;
  ++waiting;
  at_barrier += reason >= Wait::block;
  spins += reason <= Wait::lockstep;
  switch_to_next(&thread.fiber);
  return thread;
}

unsigned Block::keep_step(Frame frame) {
  auto& place = places[current];
  place.clear();
  for (; grid->program.holds(uintptr_t(frame.return_address)); frame = *frame.caller)
    place.push_back(uintptr_t(frame.return_address));
  std::reverse(place.begin(), place.end());
  return wait(Wait::lockstep, {}).mask;
}

unsigned Block::keep_step(Site site) {
  places[current] = {site.line};
  return wait(Wait::lockstep, {}).mask;
}

void Block::relax() {
  if (++relaxations % 64 == 0) wait(Wait::turn, {});
}

// As on a GPU, a warp arrives as one, and counts as 32 threads.
void Block::arrive(unsigned barrier, unsigned expected, bool waits, Site site) {
  if (barrier >= 16 || expected % 32 || !expected)
    fail(launch_failed, site,
         format("barrier %u for %u threads: barriers are 0 to 15, for whole warps", barrier, expected));
  unsigned lanes = wait(Wait::warp, site, 0, ~0u).mask;
  if (checker) checker->publish_in_block();
  bool is_last_lane = lanes >> current % 32 == 1;
  if (is_last_lane && (arrivals[barrier] += 32) >= expected) {
    arrivals[barrier] = 0;
    for (Thread* other = threads; other != threads + count; ++other)
      if (other->wait == Wait::named && other->value == barrier) other->wait = Wait::turn;
  } else if (waits) {
    wait(Wait::named, site, barrier);
  }
  if (checker && waits) checker->acquire_in_block();
}

void Block::exit_thread() {
  if (checker) checker->settle();
  void* ended;
  switch_to_next(&ended);
  __builtin_unreachable();
}

void Block::report_deadlock() {
  for (current = 0; threads[current].wait != Wait::named;) ++current;
  fail(launch_failed, thread().site, format("too few threads ever reach barrier %llu", thread().value));
}

void Block::end_round() {
  if (waiting == 0 || grid->has_failed) leave();
  ready_count = resumed = 0;
  if (at_barrier == waiting) {
    release_barrier();
  } else {
    if (spins >= 4096) {  // it may be waiting for another block, which needs a thread and a core
      spins = 0;
      grid->recruit();
      sched_yield();
    }
    for (unsigned first = 0; first < count; first += 32) release_warp(first);
    if (ready_count == 0) release_stuck_warps();
    if (ready_count == 0) report_deadlock();
  }
  waiting -= ready_count;
}

void Block::release_warp(unsigned first) {
  Thread* lanes = threads + first;
  unsigned present = 0, in_warp_call = 0, in_lockstep = 0, earliest = 0, ready_before = ready_count;
  for (unsigned lane = 0; lane < std::min(32u, count - first); ++lane) {
    const Thread& thread = lanes[lane];
    unsigned bit = 1u << lane;
    if (thread.wait != Wait::nothing) present |= bit;
    if (thread.wait == Wait::warp) in_warp_call |= bit;
    if (thread.wait == Wait::lockstep) {
      in_lockstep |= bit;
      auto &place = places[first + lane], &earliest_place = places[first + __builtin_ctz(earliest | bit)];
      if (place == earliest_place) earliest |= bit;
      else if (place < earliest_place) earliest = bit;
    }
  }
  // Lanes that have ended count as arrived.
  while (in_warp_call) {
    unsigned mask = lanes[__builtin_ctz(in_warp_call)].mask, group = 0;
    for (unsigned lane : Lanes{in_warp_call})
      if (lanes[lane].mask == mask) group |= 1u << lane;
    in_warp_call &= ~group;
    if ((mask & present & ~group) == 0) release_lanes(first, group);
  }
  for (unsigned lane : Lanes{present})
    if (lanes[lane].wait == Wait::turn) ready[ready_count++] = first + lane;
  // The lanes that are furthest behind go first, which makes branches reconverge. The others are released now
  // and then too, in case the first ones are spinning while they wait for them.
  if (in_lockstep) {
    unsigned& passed_over = warps[first / 32].times_passed_over;
    bool is_behind = ready_count != ready_before;
    passed_over = earliest == in_lockstep && !is_behind ? 0 : passed_over + 1;
    if (passed_over % 1024 == 0 && earliest != in_lockstep) release_lanes(first, in_lockstep & ~earliest);
    if (passed_over % 1024 == 0 || !is_behind) release_lanes(first, earliest);
  }
}

void Block::release_lanes(unsigned first, unsigned lanes) {
  Warp& warp = warps[first / 32];
  warp.yes &= ~lanes;
  for (unsigned lane : Lanes{lanes}) {
    Thread& thread = threads[first + lane];
    warp.values[lane] = thread.value;
    warp.yes |= unsigned(thread.value != 0) << lane;
    thread.mask = lanes;
    ready[ready_count++] = first + lane;
  }
  if (checker && threads[first + __builtin_ctz(lanes)].wait == Wait::warp)
    checker->order.sync_lanes(first, lanes);
}

// Handles a mask that names lanes that are waiting elsewhere. A GPU may hang or continue. We continue, unless
// barriers are being checked.
void Block::release_stuck_warps() {
  for (unsigned first = 0; first < count; first += 32) {
    unsigned stuck = 0;
    for (unsigned lane = 0; lane < std::min(32u, count - first); ++lane)
      if (threads[first + lane].wait == Wait::warp) stuck |= 1u << lane;
    if (!stuck) continue;
    current = first + __builtin_ctz(stuck);
    if (grid->program.checks & barriers)
      fail(launch_failed, threads[current].site,
           format("a warp operation that only part of its mask 0x%08x reaches", threads[current].mask));
    release_lanes(first, stuck);
  }
}

void Block::release_barrier() {
  unsigned yes = 0, voters = 0;
  for (unsigned thread = 0; thread < count; ++thread) {
    if (threads[thread].wait == Wait::nothing) continue;
    yes += threads[thread].value;
    ready[voters++] = thread;
  }
  votes = {yes, voters};
  ready_count = voters;
  at_barrier = 0;
  if (grid->program.checks & barriers) check_barrier(ready[0]);
  if (checker) checker->order.sync_block();
  if (threads[ready[0]].wait == Wait::grid) grid->sync();
  if (grid->has_failed) leave();
}

void Block::check_barrier(unsigned waiter) {
  Site site = threads[waiter].site;
  for (unsigned thread = 0; thread < count; ++thread) {
    const Thread& other = threads[thread];
    if (other.wait != Wait::nothing && is_same(other.site, site)) continue;
    current = waiter;
    fail(launch_failed, site,
         "a barrier that only part of the block reaches: " + describe_thread(thread) +
             (other.wait == Wait::nothing ? " has returned" : " waits at " + describe(other.site)));
  }
}

void Block::fail(Status status, Site site, std::string message) {
  grid->fail(status, format("kernel '%s' at %s, block %s, %s: ", grid->kernel.name, describe(site).c_str(),
                            describe(cudakit_block_index).c_str(), describe_thread(current).c_str()) +
                         std::move(message));
  leave();
}

// The waiting threads' stacks are simply dropped, as a GPU would drop them.
void Block::leave() {
  void* dropped;
  cudakit_switch(&dropped, host_fiber);
  __builtin_unreachable();
}

}  // namespace cudakit::runtime
