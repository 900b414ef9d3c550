#pragma once

#include <algorithm>

#include <fmt/format.h>

#include <spool/tensor/device.hpp>
#include <spool/tensor/dtype.hpp>
#include <spool/tensor/error.hpp>
#include <spool/tensor/shape.hpp>

namespace spool::detail {

/// Lets fmt print a type that has a `to_string`.
struct ToStringFormatter {
  static constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
  static auto format(const auto& value, fmt::format_context& context) {
    // Not by `format_to`, which would compile all of fmt anew in every file.
    const std::string text = to_string(value);
    return std::copy(text.begin(), text.end(), context.out());
  }
};

template <class... Arguments>
[[noreturn, gnu::cold, gnu::noinline]] void fail(fmt::format_string<Arguments...> message,
                                                 Arguments&&... arguments) {
  throw_error(fmt::format(message, std::forward<Arguments>(arguments)...));
}

}  // namespace spool::detail

template <>
struct fmt::formatter<spool::Shape> : spool::detail::ToStringFormatter {};
template <>
struct fmt::formatter<spool::DType> : spool::detail::ToStringFormatter {};
template <>
struct fmt::formatter<spool::Device> : spool::detail::ToStringFormatter {};

namespace spool::detail {

inline void require_floating(std::string_view op, DType dtype) {
  if (!is_floating(dtype)) fail("{}: needs f32 or f64, not {}", op, dtype);
}

}  // namespace spool::detail
