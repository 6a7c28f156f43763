// The types of a function's parameters say how its C arguments are checked, from left to right:
//
//   Stream&, Graph&, ...  an object, for its handle
//   any other reference   for a pointer, which must not be null
//   Device, Flags<known>  a number that is checked
//
// A function may omit trailing parameters. It may also declare more parameters than the C function has, and
// those get null or 0. An extra Context& is thus the current context, and an extra Stream& the default
// stream.
#pragma once

#include <algorithm>
#include <tuple>
#include <vector>

#include "object.h"

// What a pointer argument points to.
template <class T>
T& at(T* pointer) {
  REQUIRE(pointer, "a pointer argument is null");
  return *pointer;
}

template <class T>
std::vector<T> items(const T* first, size_t count) {
  return count ? std::vector<T>(&at(first), first + count) : std::vector<T>();
}

template <class T>
void set_if_asked(T* output, std::remove_cv_t<T> value) {
  if (output) *output = value;
}

// Fills an output whose type depends on the attribute that was asked for.
template <class T>
void store(void* output, T value) {
  at(static_cast<T*>(output)) = value;
}

template <unsigned known>
struct Flags {
  const unsigned bits;

  Flags(unsigned long long given = 0) : bits(given) {
    REQUIRE(!(given & ~uint64_t(known)), "the flags %#llx are unknown", given & ~uint64_t(known));
  }
  operator unsigned() const { return bits; }
};
using NoFlags = Flags<0>;

// Either kind of pointer.
struct Address {
  const CUdeviceptr number;

  Address(CUdeviceptr on_device) : number(on_device) {}
  Address(const void* on_host) : number(CUdeviceptr(on_host)) {}
  operator CUdeviceptr() const { return number; }
};

// In a batch, each set of attributes applies to a run of items. This checks the runs' first indices.
void check_runs(const size_t* firsts, size_t run_count, size_t item_count) {
  REQUIRE(firsts && run_count && firsts[0] == 0 && firsts[run_count - 1] < item_count &&
              std::adjacent_find(firsts, firsts + run_count, std::greater_equal<>()) == firsts + run_count,
          "a batch's indices must rise from 0, and stay below its count");
}

template <class Parameter, size_t index, class... Given>
Parameter argument(const std::tuple<Given...>& given) {
  using T = std::remove_reference_t<Parameter>;
  constexpr bool is_object = std::is_base_of_v<Object, T>;
  if constexpr (index >= sizeof...(Given) && is_object) return resolve<T>({});
  else if constexpr (index >= sizeof...(Given)) return {};
  else if constexpr (is_object) return resolve<T>(std::get<index>(given));
  else if constexpr (std::is_reference_v<Parameter>) return at(std::get<index>(given));
  else return Parameter{std::get<index>(given)};
}

template <class... Parameters, class Given, size_t... indices>
void call_converting(void (*function)(Parameters...), const Given& given, std::index_sequence<indices...>) {
  struct InOrder {  // only braces fix the order in which arguments are evaluated
    InOrder(void (*function)(Parameters...), Parameters... arguments) { function(arguments...); }
  };
  InOrder{function, argument<Parameters, indices>(given)...};
}

template <class... Parameters, class... Given>
void call_with(void (*function)(Parameters...), Given... given) {
  call_converting(function, std::tuple<Given...>(given...), std::index_sequence_for<Parameters...>());
}
