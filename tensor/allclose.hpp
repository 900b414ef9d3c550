#pragma once

#include <iosfwd>
#include <string>

#include <spool/tensor/tensor.hpp>

namespace spool {

/// The outcome of a check. `BOOST_TEST`, GoogleTest's `EXPECT_TRUE` and Catch2's `CHECK` all take
/// it as it is, and print its report when it fails.
struct Verdict {
  bool passed = false;
  std::string report;

  explicit operator bool() const { return passed; }

  /// GoogleTest's assertion result is recognised by its members, so no header of its is needed.
  template <class Assertion>
    requires requires(Assertion assertion) { assertion.failure_message(); }
  operator Assertion() const {
    return Assertion(passed) << report;
  }
};

std::ostream& operator<<(std::ostream& stream, const Verdict& verdict);

struct AllcloseOptions {
  double rtol = 1e-5;
  double atol = 1e-8;
  bool equal_nan = false;
};

/// Whether the shapes are equal and `|actual - expected| <= atol + rtol * |expected|` everywhere.
/// The report gives how many elements differ, and the worst one's index and values.
[[nodiscard]] Verdict allclose(const Tensor& actual, const Tensor& expected,
                               const AllcloseOptions& options = {});

}  // namespace spool
