#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>

#include <spool/tensor/primitives/fusion/pending.hpp>

using Step = std::function<void()>;

/// A large result that is dropped unread would otherwise never be worked out.
inline spool::Tensor computed(spool::Tensor x) {
  if (spool::detail::fusion::is_pending(x)) spool::detail::fusion::compute(std::array{&x});
  return x;
}

inline double microseconds(const Step& step) {
  const auto start = std::chrono::steady_clock::now();
  step();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
      .count();
}

/// The fastest of the steps that fit in `budget`, and of at least four, after two to warm up.
inline double fastest_microseconds(const Step& step, double budget = 400'000) {
  step();
  step();
  double fastest = HUGE_VAL, total = 0;
  for (int count = 0; count < 4 || total < budget; ++count) {
    const double time = microseconds(step);
    fastest = std::min(fastest, time);
    total += time;
  }
  return fastest;
}
