// User objects: the caller's own resources, which graphs keep alive.
#include <climits>

#include "graph.h"

namespace cudakit::cpu {
namespace {

struct UserObject : Handled<CUuserObject, CUDA_ERROR_INVALID_VALUE> {
  static constexpr const char* noun = "user object";

  OperationPtr destructor;
  size_t references;

  UserObject(OperationPtr destructor, size_t references) : destructor(destructor), references(references) {}

  // As on a GPU, the destructor runs later, on a thread of the driver's.
  void release(size_t count) {
    references -= std::min(count, references);
    if (references) return;
    static auto& stream = immortal<std::shared_ptr<Stream>>();
    if (!stream) stream = std::make_shared<Stream>(nullptr, CU_STREAM_NON_BLOCKING, 0);
    destructor->enqueue(*stream);
    destroy();
  }
};

unsigned checked_count(unsigned count) {
  require(count && count <= INT_MAX, "the count of references is not from 1 to %d", INT_MAX);
  return count;
}

}  // namespace

// An object is missing in these only if the caller has released references that were not its own.

UserReferences::UserReferences(const UserReferences& other) : counts(other.counts) {
  for (auto [handle, count] : counts)
    if (auto* object = find<UserObject>(handle)) object->references += count;
}

UserReferences::~UserReferences() {
  for (auto [handle, count] : counts)
    if (auto* object = find<UserObject>(handle)) object->release(count);
}

void UserReferences::adopt(CUuserObject object, unsigned count) { counts[object] += count; }

void UserReferences::release(CUuserObject handle, unsigned count) {
  UserObject& object = get<UserObject>(handle);
  require(counts.count(handle) && count <= counts[handle], "the graph does not hold that many references");
  if (!(counts[handle] -= count)) counts.erase(handle);
  object.release(count);
}

ENTRY(cuUserObjectCreate, CUuserObject* handle, void* data, CUhostFn destructor, unsigned count,
      unsigned flags) {
  require(flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC, "the flag CU_USER_OBJECT_NO_DESTRUCTOR_SYNC is needed");
  at(handle) = create<UserObject>(host_operation(destructor, data), checked_count(count)).handle();
}

ENTRY(cuUserObjectRetain, CUuserObject object, unsigned count) {
  get<UserObject>(object).references += checked_count(count);
}

ENTRY(cuUserObjectRelease, CUuserObject object, unsigned count) {
  get<UserObject>(object).release(checked_count(count));
}

ENTRY(cuGraphRetainUserObject, CUgraph graph, CUuserObject handle, unsigned count, unsigned flags) {
  UserObject& object = get<UserObject>(handle);
  require_flags(flags, CU_GRAPH_USER_OBJECT_MOVE);
  get<Graph>(graph).user_references.adopt(handle, checked_count(count));
  if (!flags) object.references += count;
}

ENTRY(cuGraphReleaseUserObject, CUgraph graph, CUuserObject object, unsigned count) {
  get<Graph>(graph).user_references.release(object, checked_count(count));
}

}  // namespace cudakit::cpu
