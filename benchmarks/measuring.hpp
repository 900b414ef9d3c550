#pragma once

#include <string>

#include "timing.hpp"

// Each measurement has a process of its own, so that its peak memory is its own.

struct Cost {
  double microseconds;
  /// Above the peak before the model was made.
  double mebibytes;
  /// In one steady step: the calls of `malloc`, the ops recorded, and the bytes asked of the pool.
  double allocations, ops, bytes;
};

Cost measure(const std::function<Step()>& make, bool is_timed = true);

/// Two costs, measured in turn until the fastest time of each has been repeated, with those times.
std::pair<Cost, Cost> measure_both(const std::function<Step()>& first,
                                   const std::function<Step()>& second);

/// The time of `make(argument)` over that of `make(usual)`.
double time_ratio(const auto& make, const auto& argument, const auto& usual) {
  const auto [own, other] =
      measure_both([=] { return make(argument); }, [=] { return make(usual); });
  return own.microseconds / other.microseconds;
}

double memory_of(const Step& step);

/// A field of /proc/self/status.
double status_mebibytes(std::string_view field);

/// Prints a row of the table.
void report(const std::string& what, double value, double limit);
/// The rows for a job and for the same at ten times the size. The larger may leave the caches, so
/// its time says less than its counts.
void report_growth(const std::string& what, const Cost& small, const Cost& large);
bool all_limits_met();

/// The rows for patterns of use whose cost could easily grow faster than their size.
void report_patterns();
