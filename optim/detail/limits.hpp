#pragma once

#include <cmath>

#include <spool/tensor/detail/fail.hpp>

namespace spool::detail {

/// An optimizer's option, which must be from 0 to below some bound.
struct Limit {
  std::string_view option;
  double value;
  double below = HUGE_VAL;
};

inline void check_limits(std::string_view optimizer, std::initializer_list<Limit> limits) {
  for (const auto& [option, value, below] : limits) {
    if (!(value >= 0 && value < below))
      fail("{}: {} is {}, outside [0, {})", optimizer, option, value, below);
  }
}

}  // namespace spool::detail
