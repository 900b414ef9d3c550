#pragma once

#include <chrono>
#include <iostream>
#include <string>

#include <spool/tensor/shape.hpp>

/// A progress bar.
namespace spool {

/// Shows the count, the rate and the time left. On a terminal it redraws one line; anywhere else it
/// writes a plain line for each tenth of the work.
class ProgressBar {
 public:
  /// `done` is where a resumed run starts.
  ProgressBar(const std::string& label, Size total, Size done = 0,
              std::ostream& stream = std::cerr);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  /// Counts one step. The note, such as a loss, is shown after the figures.
  void advance(const std::string& note = {});

 private:
  using Clock = std::chrono::steady_clock;

  std::string line(const std::string& note) const;

  std::string label_;
  Size total_, first_, done_;
  std::ostream& stream_;
  /// Of the terminal, or -1.
  int descriptor_;
  Clock::time_point start_ = Clock::now(), last_drawn_;
};

}  // namespace spool
