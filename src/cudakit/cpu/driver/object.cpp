#include "object.h"

#include <unordered_map>

namespace cudakit::cpu {
namespace {

auto& objects = immortal<std::unordered_map<uintptr_t, Object*>>();
// Handles look like addresses, so that code which cuts one to 32 bits fails here too.
uintptr_t last_id = 0x10000000000;

}  // namespace

Object::Object(Context* context) : id(last_id += 16), context(context) { objects[id] = this; }

Object::~Object() { objects.erase(id); }

void Object::claim(const char* kind) {
  claimed_kind = kind;
  self = shared_from_this();
}

void Object::unclaim() {
  claimed_kind = nullptr;
  auto last = std::move(self);
}

void Object::destroy() {
  objects.erase(id);
  unclaim();
}

Object* object_with(uintptr_t id) {
  auto found = objects.find(id);
  return found == objects.end() ? nullptr : found->second;
}

std::vector<std::shared_ptr<Object>> objects_of(const Context& context) {
  std::vector<std::shared_ptr<Object>> owned;
  for (auto [id, object] : objects)
    if (object->context == &context && object->is_claimed()) owned.push_back(share(*object));
  return owned;
}

// The kind of each handle that the user has yet to release, one a line.
EXPORTED const char* cudakitLiveHandles() {
  static thread_local std::string kinds;
  std::lock_guard<std::mutex> held(driver_lock);
  kinds.clear();
  for (auto [id, object] : objects)
    if (object->is_claimed()) kinds.append(object->kind()).append("\n");
  return kinds.c_str();
}

}  // namespace cudakit::cpu
