// Objects and their handles. A handle is a number that is never used twice, so a stale one is always caught.
#pragma once

#include <memory>
#include <unordered_map>

#include "failure.h"

// State that is never destroyed, because streams may still be running when the process exits.
template <class T>
T& immortal() {
  return *new T();
}

struct Context;
struct Object;
auto& objects = immortal<std::unordered_map<uintptr_t, Object*>>();
// Handles look like addresses, so that code which cuts one to 32 bits fails here too.
uintptr_t last_id = 0x10000000000;

struct Object : std::enable_shared_from_this<Object> {
  const uintptr_t id = last_id += 16;
  Context* const context;  // destroying it destroys the object; null for one that no context owns
  const char* claimed_as = nullptr;

  explicit Object(Context* context = nullptr) : context(context) { objects[id] = this; }
  Object(const Object&) = delete;
  virtual ~Object() { objects.erase(id); }

  // A claim is the user's ownership of an object. It keeps the object alive, and counts as a live handle of
  // this kind. An unclaimed object belongs to another object, as a node does to its graph.
  void claim(const char* kind) {
    claimed_as = kind;
    self = shared_from_this();
  }

  void unclaim() {
    claimed_as = nullptr;
    auto last = std::move(self);
  }

  // Ends the handle and the claim. Work in flight may hold the object for longer.
  virtual void destroy() {
    objects.erase(id);
    unclaim();
  }

 private:
  std::shared_ptr<Object> self;
};

// The base of an object that the user can name. It must also have a `noun`, for messages.
template <class HandleType, CUresult status_if_stale = CUDA_ERROR_INVALID_HANDLE>
struct Handled : Object {
  using Object::Object;
  using Handle = HandleType;
  static constexpr CUresult if_stale = status_if_stale;
  Handle handle() const { return Handle(id); }
};

template <class T>
T* find(typename T::Handle handle) {
  auto found = objects.find(uintptr_t(handle));
  return found == objects.end() ? nullptr : dynamic_cast<T*>(found->second);
}

template <class T>
T& get(typename T::Handle handle) {
  if (T* object = find<T>(handle)) return *object;
  fail(T::if_stale, "the handle is not that of a live %s", T::noun);
}

// What a handle means as an argument. Some types specialise this, to give null a meaning, for example.
template <class T>
T& resolve(typename T::Handle handle) {
  return get<T>(handle);
}

// Makes an object that the user must destroy.
template <class T, class... Arguments>
T& create(Arguments&&... arguments) {
  auto object = std::make_shared<T>(std::forward<Arguments>(arguments)...);
  object->claim(T::noun);
  return *object;
}

template <class T>
void destroy(typename T::Handle handle) {
  T& object = get<T>(handle);
  if (!object.claimed_as) fail(T::if_stale, "this %s is not the caller's to destroy", T::noun);
  object.destroy();
}

template <class T>
std::shared_ptr<T> share(T& object) {
  return std::static_pointer_cast<T>(object.shared_from_this());
}
