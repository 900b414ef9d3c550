#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>

using Step = std::function<void()>;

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
