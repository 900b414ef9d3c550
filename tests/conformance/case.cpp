#include "case.hpp"

#include <cmath>

#include <fmt/format.h>

namespace conformance {
namespace {

bool is_tensor(const json& value) { return value.is_object() && value.contains("shape"); }

/// The same values, with the axes stored in reverse order and a gap after each element.
Tensor scattered(const Tensor& x) {
  Axes reversed;
  for (Size axis = 0; axis < x.rank(); ++axis) reversed.insert(0, axis);
  const Tensor stored = permute(x, reversed);
  return permute(select(stack({stored, zeros_like(stored)}, -1), -1, 0), reversed);
}

}  // namespace

double number_in(const json& value) {
  if (value.is_boolean()) return value.get<bool>() ? 1 : 0;
  return value.is_string() ? std::stod(value.get<std::string>()) : value.get<double>();
}

Tensor tensor_in(const json& value, const Variant& variant) {
  const Shape shape = value.at("shape").get<std::vector<Size>>();
  const auto dtype = value.at("dtype").get<std::string>();
  Tensor x;
  if (dtype == "i64") {
    x = tensor(value.at("data").get<std::vector<Size>>(), shape);
  } else {
    std::vector<double> data;
    for (const json& element : value.at("data")) data.push_back(number_in(element));
    x = to(tensor(data, shape), dtype == "bool" ? DType::boolean : variant.dtype);
  }
  return variant.strided && x.rank() >= 2 ? scattered(x) : x;
}

void expect_match(const std::string& what, const Tensor& got, const json& wanted,
                  double tolerance) {
  const Tensor expected = tensor_in(wanted, {"", DType::f64, false, 0});
  const bool is_float = is_floating(expected.dtype());
  if (is_float ? !is_floating(got.dtype()) : got.dtype() != expected.dtype()) {
    throw Error(fmt::format("{}: the dtype is {}, expected {}", what, to_string(got.dtype()),
                            to_string(expected.dtype())));
  }
  const double rtol = is_float ? tolerance : 0;
  const Verdict verdict = allclose(
      got, expected, {.rtol = rtol, .atol = rtol * wanted.value("scale", 1.0), .equal_nan = true});
  if (!verdict) throw Error(what + ": " + verdict.report);
  if (!is_float && got.to_vector<Size>() != expected.to_vector<Size>())
    throw Error(what + ": large integers differ");
}

Arguments::Arguments(const json& values, const Variant& variant, const json& tracked_names)
    : values_(values) {
  const auto add = [&](const std::string& name, const json& value) {
    if (!is_tensor(value)) return;
    Tensor& x = tensors_[name] = tensor_in(value, variant);
    if (tracked_names.contains(name)) x = tracked[name] = track(x);
  };
  for (const auto& item : values.items()) {
    add(item.key(), item.value());
    for (std::size_t i = 0; item.value().is_array() && i < item.value().size(); ++i)
      add(fmt::format("{}.{}", item.key(), i), item.value()[i]);
  }
}

bool Arguments::has(const std::string& name) const {
  read_.insert(name);
  return values_.contains(name) && !values_[name].is_null();
}

const json& Arguments::raw(const std::string& name) const {
  if (!has(name)) throw Error("the argument " + name + " is missing");
  return values_[name];
}

Tensor Arguments::operator[](const std::string& name) const {
  return has(name) ? tensors_.at(name) : Tensor();
}

Tensors Arguments::list(const std::string& name) const {
  Tensors result;
  while (result.size() < raw(name).size())
    result.push_back(tensors_.at(fmt::format("{}.{}", name, result.size())));
  return result;
}

Tensor Arguments::with_operand(const std::string& name,
                               const std::function<Tensor(const Operand&)>& body) const {
  const json& value = raw(name);
  if (is_tensor(value)) return body((*this)[name]);
  return value.is_number_integer() ? body(value.get<Size>()) : body(number_in(value));
}

double Arguments::number(const std::string& name, double fallback) const {
  return number(name).value_or(fallback);
}

std::optional<double> Arguments::number(const std::string& name) const {
  return has(name) ? std::optional(number_in(raw(name))) : std::nullopt;
}

Size Arguments::integer(const std::string& name, Size fallback) const {
  return integer(name).value_or(fallback);
}

std::optional<Size> Arguments::integer(const std::string& name) const {
  const std::vector<Size> given = sizes(name);
  if (given.size() > 1) throw Error("the argument " + name + " is a list");
  return given.empty() ? std::nullopt : std::optional(given[0]);
}

bool Arguments::flag(const std::string& name, bool fallback) const {
  return number(name, fallback ? 1 : 0) != 0;
}

std::vector<Size> Arguments::sizes(const std::string& name) const {
  if (!has(name)) return {};
  if (is_tensor(raw(name))) return (*this)[name].to_vector<Size>();
  return raw(name).is_array() ? raw(name).get<std::vector<Size>>()
                              : std::vector{raw(name).get<Size>()};
}

std::optional<Size2> Arguments::pair(const std::string& name) const {
  const std::vector<Size> given = sizes(name);
  return given.empty() ? std::nullopt : std::optional(Size2(given.front(), given.back()));
}

std::size_t Arguments::choice(const std::string& name,
                              std::initializer_list<std::string_view> choices) const {
  if (!has(name)) return 0;
  const auto* found = std::ranges::find(choices, raw(name).get<std::string>());
  if (found == choices.end()) throw Error("unknown " + name + ": " + raw(name).dump());
  return found - choices.begin();
}

void Arguments::require_all_read() const {
  for (const auto& item : values_.items()) {
    if (!read_.contains(item.key())) throw Error("unknown option " + item.key());
  }
}

}  // namespace conformance
