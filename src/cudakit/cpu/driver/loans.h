// Host memory that torch or JAX owns, and that is lent to kernels. Only their bounds checks know of it.
#pragma once

#include <set>

#include "allocation.h"

auto& loans = immortal<std::multiset<std::pair<uintptr_t, size_t>>>();

EXPORTED void cudakitLend(uintptr_t start, size_t size) {
  std::lock_guard held(driver_lock);
  loans.emplace(start, size);
}

EXPORTED void cudakitTakeBack(uintptr_t start, size_t size) {
  if (is_forked) return;  // The child may have inherited the lock held.
  std::lock_guard held(driver_lock);
  loans.extract({start, size});
}

// Of the loans that start at or before the address, the one that ends last. Its size is 0 if there is none.
std::pair<uintptr_t, size_t> loan_before(uintptr_t address) {
  std::pair<uintptr_t, size_t> best;
  for (auto [start, size] : loans)
    if (start <= address && start + size > best.first + best.second) best = {start, size};
  return best;
}
