#pragma once

#include <algorithm>
#include <chrono>
#include <functional>

using Step = std::function<void()>;

/// The fastest of the steps that fit in 400 ms, and of at least four, after two to warm up.
inline double fastest_microseconds(const Step& step) {
  using Clock = std::chrono::steady_clock;
  step();
  step();
  auto fastest = Clock::duration::max();
  const auto deadline = Clock::now() + std::chrono::milliseconds(400);
  for (int count = 0; count < 4 || Clock::now() < deadline; ++count) {
    const auto start = Clock::now();
    step();
    fastest = std::min(fastest, Clock::now() - start);
  }
  return std::chrono::duration<double, std::micro>(fastest).count();
}
