#pragma once

#include <optional>
#include <string>
#include <tuple>

#include <spool/autograd/parameter.hpp>

/// Finds the tensors in a function's arguments and results.
namespace spool::detail {

struct AnyField {
  template <class T>
  operator T() const;
};

template <class T, class... Fields>
constexpr int field_count() {
  if constexpr (sizeof...(Fields) <= 4 && requires { T{Fields{}..., AnyField{}}; }) {
    return field_count<T, Fields..., AnyField>();
  } else {
    return sizeof...(Fields);
  }
}

/// Collects the defined tensors in `value`: itself, or those in a range, a tuple, an optional or a
/// plain struct of up to four fields, at any depth. Anything else has none.
template <class T>
void find_tensors(T& value, std::vector<Tensor*>& found) {
  const auto in_each = [&](auto&... fields) { (find_tensors(fields, found), ...); };
  if constexpr (std::same_as<T, Tensor>) {
    if (value.defined()) found.push_back(&value);
  } else if constexpr (requires {
                         value.has_value();
                         *value;
                       }) {
    if (value.has_value()) in_each(*value);
  } else if constexpr (requires {
                         &*value.begin();
                         value.end();
                       }) {
    for (auto& item : value) in_each(item);
  } else if constexpr (requires { std::tuple_size<T>::value; }) {
    std::apply(in_each, value);
  } else if constexpr (std::is_aggregate_v<T>) {
    if constexpr (field_count<T>() == 1) {
      auto& [a] = value;
      in_each(a);
    } else if constexpr (field_count<T>() == 2) {
      auto& [a, b] = value;
      in_each(a, b);
    } else if constexpr (field_count<T>() == 3) {
      auto& [a, b, c] = value;
      in_each(a, b, c);
    } else if constexpr (field_count<T>() == 4) {
      auto& [a, b, c, d] = value;
      in_each(a, b, c, d);
    } else {
      static_assert(field_count<T>() == 0,
                    "spool looks into structs of up to four fields; use a std::tuple");
    }
  }
}

template <class T>
std::vector<Tensor*> find_tensors(T& value) {
  std::vector<Tensor*> found;
  find_tensors(value, found);
  return found;
}

template <class T>
std::vector<Tensor> tensors_in(T value) {
  if constexpr (std::derived_from<T, CellHandle>) {
    return {value.value()};
  } else {
    std::vector<Tensor> tensors;
    for (const Tensor* tensor : find_tensors(value)) tensors.push_back(*tensor);
    return tensors;
  }
}

/// A copy of `value` in which the tensors are `replacements`.
template <class T>
T with_tensors(T value, std::span<const Tensor> replacements) {
  for (std::size_t next = 0; Tensor * tensor : find_tensors(value)) *tensor = replacements[next++];
  return value;
}

/// A Parameter, and the path at which a module declares it.
struct NamedParameter {
  std::string path;
  Parameter parameter;
};

/// What `F` declares, if it is a module. nn/ specialises this.
template <class F>
struct Declarations {
  static std::optional<std::vector<NamedParameter>> of(const F& /*function*/) {
    return std::nullopt;
  }
};

}  // namespace spool::detail
