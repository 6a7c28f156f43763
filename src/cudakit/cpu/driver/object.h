// Objects and their handles. A handle is a number that is never used twice, so a stale one is always caught.
#pragma once

#include <memory>
#include <vector>

#include "call.h"

namespace cudakit::cpu {

struct Context;

class Object : public std::enable_shared_from_this<Object> {
 public:
  const uintptr_t id;
  Context* const context;  // destroying it destroys the object; null for one that no context owns

  explicit Object(Context* context = nullptr);
  Object(const Object&) = delete;
  virtual ~Object();

  // The user's claim keeps an object alive, and counts as a live handle of a kind. An object with no
  // claim belongs to another one, as a node does to its graph.
  void claim(const char* kind);
  void unclaim();
  bool is_claimed() const { return claimed_kind; }
  const char* kind() const { return claimed_kind; }

  // Ends the handle and the claim. Work in flight may hold the object for longer.
  virtual void destroy();

 private:
  const char* claimed_kind = nullptr;
  std::shared_ptr<Object> self;
};

template <class Handle, CUresult status_if_stale = CUDA_ERROR_INVALID_HANDLE>
struct Handled : Object {
  using Object::Object;
  static constexpr CUresult if_stale = status_if_stale;
  Handle handle() const { return reinterpret_cast<Handle>(id); }
};

Object* object_with(uintptr_t id);
std::vector<std::shared_ptr<Object>> objects_of(const Context& context);

template <class T, class Handle>
T* find(Handle handle) {
  return dynamic_cast<T*>(object_with(reinterpret_cast<uintptr_t>(handle)));
}

template <class T, class Handle>
T& get(Handle handle) {
  T* object = find<T>(handle);
  require(object, T::if_stale, "the handle is not that of a live %s", T::noun);
  return *object;
}

// Makes an object that the user must destroy.
template <class T, class... Arguments>
T& create(Arguments&&... arguments) {
  auto object = std::make_shared<T>(std::forward<Arguments>(arguments)...);
  object->claim(T::noun);
  return *object;
}

template <class T, class Handle>
void destroy(Handle handle) {
  T& object = get<T>(handle);
  require(object.is_claimed(), T::if_stale, "this %s is not the caller's to destroy", T::noun);
  object.destroy();
}

template <class T>
std::shared_ptr<T> share(T& object) {
  return std::static_pointer_cast<T>(object.shared_from_this());
}

}  // namespace cudakit::cpu
