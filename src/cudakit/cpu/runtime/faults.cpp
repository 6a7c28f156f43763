#include "faults.h"

#include <signal.h>
#include <ucontext.h>

#include <cstdarg>
#include <cstdio>

#include "block.h"

namespace cudakit::runtime {
namespace {

struct sigaction previous[NSIG];

uintptr_t instruction_of(const ucontext_t& context) {
#if defined(__x86_64__)
  return context.uc_mcontext.gregs[REG_RIP];
#else
  return context.uc_mcontext.pc;
#endif
}

void on_fault(int signal, siginfo_t* info, void* context) {
  Block* block = running;
  if (!block) {
    // Not a kernel's fault: it goes to whoever had the signal before us.
    const struct sigaction& before = previous[signal];
    if (before.sa_flags & SA_SIGINFO) return before.sa_sigaction(signal, info, context);
    if (before.sa_handler != SIG_DFL && before.sa_handler != SIG_IGN) return before.sa_handler(signal);
    sigaction(signal, &before, nullptr);
    raise(signal);
    return;
  }
  Site site = block->grid->program.site_of(instruction_of(*static_cast<ucontext_t*>(context)));
  if (signal == SIGFPE) block->fail(launch_failed, site, "integer division by zero, or one that overflows");
  if (signal == SIGILL || signal == SIGTRAP) block->fail(launch_failed, site, "an illegal instruction");
  if (info->si_code == SI_KERNEL) block->fail(illegal_address, site, "a wild or misaligned address");
  bool is_overflow = size_t(block->stacks.memory - static_cast<char*>(info->si_addr)) <= Stacks::guard_bytes;
  block->fail(illegal_address, site,
              is_overflow ? "stack overflow" : format("illegal address 0x%zx", uintptr_t(info->si_addr)));
}

void install_handlers() {
  struct sigaction action = {};
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;  // the handler leaves by a switch of fibers
  for (int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP}) sigaction(signal, &action, &previous[signal]);
}

}  // namespace

SignalStack::SignalStack() : memory(64 * 1024) {
  static std::once_flag installed;
  std::call_once(installed, install_handlers);
  stack_t stack = {memory.data(), 0, memory.size()};
  sigaltstack(&stack, nullptr);
}

SignalStack::~SignalStack() {
  stack_t stack = {nullptr, SS_DISABLE, 0};
  sigaltstack(&stack, nullptr);
}

std::string format(const char* pattern, ...) {
  char text[4096];
  va_list arguments;
  va_start(arguments, pattern);
  vsnprintf(text, sizeof text, pattern, arguments);
  va_end(arguments);
  return text;
}

}  // namespace cudakit::runtime
