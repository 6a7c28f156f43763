// Runs the threads of one block on one host thread.
//
// Threads run one after another, as plain calls. Only a thread that has to wait keeps its stack,
// and the next one starts on a new stack. When all have ended or wait, the round is over: the block
// decides whose waits are met, and resumes those threads in the next round.
#pragma once

#include <map>

#include "checker.h"
#include "faults.h"
#include "fiber.h"
#include "launch.h"

namespace cudakit::runtime {

struct Index {
  unsigned x, y, z;
};

enum class Wait : unsigned char {
  nothing,  // the thread runs, or has ended
  turn,  // for the others to run a little
  lockstep,  // for the lanes of its warp that are behind it
  warp,
  named,  // at a numbered barrier
  block,
  grid,
};

struct Thread {
  void* fiber;
  Site site;
  Bits value;
  Index index;
  unsigned mask;  // the lanes to wait for, and then those that came
  Wait wait;
  bool carry;
};

// What a frame pointer points to, on both hosts.
struct Frame {
  const Frame* caller;
  const void* return_address;
};
#define THIS_FRAME (*static_cast<const Frame*>(__builtin_frame_address(0)))

struct Warp {
  Bits values[32];
  unsigned yes;
  unsigned times_passed_over;
};

class Block {
 public:
  // This host thread's block, made ready for a launch.
  static Block& of_this_thread(Grid& grid);
  void run(uint64_t number);

  // These are for the running thread.
  Thread& wait(Wait reason, Site site, Bits value = 0, unsigned mask = 0);
  // Both wait for the lanes that are behind, and return the mask of the lanes that are at the same place. A
  // frame gives the place exactly, but only in a program that _lockstep.py has prepared.
  unsigned keep_step(Frame frame);
  unsigned keep_step(Site site);
  void relax();
  void arrive(unsigned barrier, unsigned threads, bool waits, Site site);
  [[noreturn]] void exit_thread();
  Thread& thread() { return threads[current]; }
  Warp& warp() { return warps[current / 32]; }
  // Ends the launch. The message gains the kernel, the line, the block and the thread.
  [[noreturn]] void fail(Status status, Site site, std::string message);
  std::string describe_thread(unsigned thread) const;
  std::string describe_block(uint64_t number) const;

  Grid* grid;
  char* shared_memory;
  unsigned current;
  Votes votes;  // at the last barrier
  Stacks stacks;
  std::unique_ptr<Checker> checker;  // for checked launches only
  std::map<Bits, Texture> textures;  // those that this launch has used

 private:
  static void start_threads();
  void switch_to_next(void** from);
  void end_round();
  void release_warp(unsigned first);
  void release_lanes(unsigned first, unsigned lanes);
  void release_stuck_warps();
  void release_barrier();
  void check_barrier(unsigned waiter);
  [[noreturn]] void report_deadlock();
  [[noreturn]] void leave();

  SignalStack signal_stack;
  Thread threads[max_block_threads];
  // where each lane in lockstep is; lower is further behind
  std::vector<uintptr_t> places[max_block_threads];
  Warp warps[max_block_threads / 32];
  unsigned short ready[max_block_threads];
  unsigned count, started, stacks_used, ready_count, resumed, relaxations, spins;
  unsigned waiting, at_barrier;
  unsigned arrivals[16];  // at each numbered barrier
  void* host_fiber;
};

// Null unless this host thread is inside a kernel.
extern CUDAKIT_PER_THREAD Block* running;

std::string describe(Site site);
// Where this host thread keeps threadIdx and the other built-in variables.
Allocation built_in_variables();

}  // namespace cudakit::runtime
