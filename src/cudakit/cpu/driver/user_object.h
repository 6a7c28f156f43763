// User objects: the caller's own resources, which graphs keep alive.
#pragma once

#include "queue.h"

struct UserObject : Handled<CUuserObject, CUDA_ERROR_INVALID_VALUE> {
  static constexpr const char* noun = "user object";

  OperationPtr destructor;
  size_t references;

  UserObject(OperationPtr destructor, size_t references) : destructor(destructor), references(references) {}

  // As on a GPU, the destructor runs later, on a thread of the driver's.
  void release(size_t count) {
    references -= std::min(count, references);
    if (references) return;
    static auto& stream = *new auto(std::make_shared<Stream>(nullptr));
    destructor->enqueue(*stream);
    destroy();
  }
};

// The references that a graph, an executable or a launch holds. An object is missing only if the caller has
// released references that were not its own.
struct UserReferences {
  std::map<CUuserObject, size_t> counts;

  UserReferences() = default;
  UserReferences& operator=(const UserReferences&) = delete;
  UserReferences(const UserReferences& other) : counts(other.counts) {
    for (auto [handle, count] : counts)
      if (auto* object = find<UserObject>(handle)) object->references += count;
  }
  ~UserReferences() {
    for (auto [handle, count] : counts)
      if (auto* object = find<UserObject>(handle)) object->release(count);
  }
};

unsigned checked_count(unsigned count) {
  REQUIRE(count && count <= INT32_MAX, "the count of references is not from 1 to %d", INT32_MAX);
  return count;
}

ENTRY(cuUserObjectCreate, CUuserObject& handle, void* data, CUhostFn destructor, unsigned count,
      unsigned flags) {
  REQUIRE(flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC, "the flag CU_USER_OBJECT_NO_DESTRUCTOR_SYNC is needed");
  handle = create<UserObject>(std::make_shared<HostCall>(destructor, data), checked_count(count)).handle();
}

ENTRY(cuUserObjectRetain, UserObject& object, unsigned count) { object.references += checked_count(count); }
ENTRY(cuUserObjectRelease, UserObject& object, unsigned count) { object.release(checked_count(count)); }
