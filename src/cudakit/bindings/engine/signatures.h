// The types that the generated signatures name.
#pragma once
#include <cstddef>
#include <cstdint>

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
