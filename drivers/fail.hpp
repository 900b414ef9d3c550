#pragma once

#include <fmt/format.h>

#include <spool/tensor/backends/gpu/driver.hpp>

namespace spool::detail::gpu {

template <class... Arguments>
[[noreturn]] void fail(fmt::format_string<Arguments...> message, Arguments&&... arguments) {
  throw DriverFailure(fmt::format(message, std::forward<Arguments>(arguments)...));
}

}  // namespace spool::detail::gpu
