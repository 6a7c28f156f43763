// One correctly typed call for each distinct C signature in the tables.
#include "engine.h"

namespace {

using i8 = int8_t;
using u8 = uint8_t;
using i16 = int16_t;
using u16 = uint16_t;
using i32 = int32_t;
using u32 = uint32_t;
using i64 = int64_t;
using u64 = uint64_t;
using f32 = float;
using f64 = double;
using ptr = void*;

// Stands for a struct passed by value. The generator refuses any that holds a float, which C passes
// differently.
template <class Word, size_t count>
struct words { Word word[count]; };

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
