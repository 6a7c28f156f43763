// One correctly typed call for each distinct C signature in the tables.
#include "engine.h"
#include "signatures.h"

namespace {

template <class T>
T argument(const uint64_t& word) {
  return read_as<T>(std::is_class_v<T> ? reinterpret_cast<const void*>(word) : &word);
}

template <class Result, class... Parameters, size_t... index>
void call(Result (*function)(Parameters...), const uint64_t* arguments, void* result,
          std::index_sequence<index...>) {
  if constexpr (std::is_void_v<Result>) function(argument<Parameters>(arguments[index])...);
  else write_as(result, function(argument<Parameters>(arguments[index])...));
}

template <class Result, class... Parameters>
void thunk(void* function, const uint64_t* arguments, void* result) {
  call(reinterpret_cast<Result (*)(Parameters...)>(function), arguments, result,
       std::index_sequence_for<Parameters...>{});
}

#define THUNK(...) {#__VA_ARGS__, thunk<__VA_ARGS__>},
const std::pair<const char*, Thunk> thunks[] = {
#include "thunks.inc"
};

}  // namespace

Thunk find_thunk(const char* signature) {
  for (auto [name, found] : thunks)
    if (!std::strcmp(name, signature)) return found;
  return nullptr;
}
