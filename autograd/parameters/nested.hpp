#pragma once

#include <optional>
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

/// An argument that spool cannot look into passes through. A result might hide tensors.
enum class TensorRole : std::uint8_t { arguments, results };

/// Calls `visit` on the defined tensors in `value`: itself, or those in a range, a tuple, an
/// optional or a plain struct of up to four fields, at any depth.
template <TensorRole What, class T>
void for_each_tensor(T& value, const auto& visit) {
  using Plain = std::remove_const_t<T>;
  const auto in_each = [&](auto&... fields) { (for_each_tensor<What>(fields, visit), ...); };
  if constexpr (std::same_as<Plain, Tensor>) {
    if (value.defined()) visit(value);
  } else if constexpr (requires {
                         value.has_value();
                         *value;
                       }) {
    if (value.has_value()) in_each(*value);
  } else if constexpr (requires {
                         &*value.begin();
                         value.end();
                       }) {
    // A path is a range of paths, and a span's tensors are somebody else's.
    if constexpr (requires { typename Plain::element_type; }) {
      for (const auto& item : value) in_each(item);
    } else if constexpr (!std::same_as<Plain, std::remove_cvref_t<decltype(*value.begin())>>) {
      for (auto& item : value) in_each(item);
    }
  } else if constexpr (requires { std::tuple_size<T>::value; }) {
    std::apply(in_each, value);
  } else if constexpr (!std::is_aggregate_v<T>) {
    static_assert(
        What == TensorRole::arguments || !std::is_class_v<T> || requires { value.begin(); },
        "spool cannot find the tensors in this result; return a tuple or a plain struct");
  } else if constexpr (field_count<Plain>() == 1) {
    auto& [a] = value;
    in_each(a);
  } else if constexpr (field_count<Plain>() == 2) {
    auto& [a, b] = value;
    in_each(a, b);
  } else if constexpr (field_count<Plain>() == 3) {
    auto& [a, b, c] = value;
    in_each(a, b, c);
  } else if constexpr (field_count<Plain>() == 4) {
    auto& [a, b, c, d] = value;
    in_each(a, b, c, d);
  } else {
    static_assert(field_count<Plain>() == 0,
                  "spool looks into structs of up to four fields; use a std::tuple");
  }
}

/// Where the tensors in `value` are, so that they can be replaced.
template <TensorRole What, class T>
std::vector<Tensor*> places_in(T& value) {
  std::vector<Tensor*> found;
  for_each_tensor<What>(value, [&]<class Found>(Found& tensor) {
    static_assert(
        !std::is_const_v<Found>,
        "spool must replace this tensor, but it is const or in a span; use a std::vector");
    if constexpr (!std::is_const_v<Found>) found.push_back(&tensor);
  });
  return found;
}

template <TensorRole What = TensorRole::results, class T>
std::vector<Tensor> tensors_in(const T& value) {
  if constexpr (std::derived_from<T, CellHandle>) {
    return {value.value()};
  } else {
    std::vector<Tensor> tensors;
    for_each_tensor<What>(value, [&](const Tensor& tensor) { tensors.push_back(tensor); });
    return tensors;
  }
}

/// A copy of `arguments` in which the tensors are `replacements`.
template <class T>
T with_tensors(T arguments, std::span<const Tensor> replacements) {
  std::size_t next = 0;
  for (Tensor* tensor : places_in<TensorRole::arguments>(arguments)) *tensor = replacements[next++];
  return arguments;
}

/// `std::apply`, but one that says in a line what is wrong.
template <class F, class... Arguments>
decltype(auto) call_with(F& f, std::tuple<Arguments...>&& arguments) {
  if constexpr (!std::is_invocable_v<F&, Arguments...>) {
    static_assert(std::is_invocable_v<F&, Arguments...>,
                  "this function or module cannot be called with those inputs. Check their number "
                  "and types, and take each by value or const reference; an op's default arguments "
                  "need a lambda, as [](const Tensor& x) { return softmax(x); }");
    return Tensor();
  } else if constexpr (std::is_void_v<std::invoke_result_t<F&, Arguments...>>) {
    static_assert(!std::is_invocable_v<F&, Arguments...>, "this function must return its result");
    return Tensor();
  } else {
    return std::apply(f, std::move(arguments));
  }
}

/// `f`, from the tensors in a tuple of `arguments` to those in its result. It refers to both.
template <class F, class Arguments>
auto on_tensors(F& f, const Arguments& arguments) {
  return [&](const std::vector<Tensor>& tensors) {
    return tensors_in(call_with(f, with_tensors(arguments, tensors)));
  };
}

}  // namespace spool::detail
