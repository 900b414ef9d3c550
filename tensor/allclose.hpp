#pragma once

#include <iosfwd>
#include <string>

#include <spool/tensor/tensor.hpp>

/// Comparing tensors in tests.
namespace spool {

/// The outcome of a check. `BOOST_TEST`, GoogleTest's `EXPECT_TRUE` and Catch2's `CHECK` all take
/// it as it is, and print its report when it fails.
struct Verdict {
  /// Whether the check holds.
  bool passed = false;
  /// What was checked or, after a failure, what is wrong.
  std::string report;

  /// `passed`.
  explicit operator bool() const { return passed; }

  /// GoogleTest's assertion result is recognised by its members, so no header of its is needed.
  template <class Assertion>
    requires requires(Assertion assertion) { assertion.failure_message(); }
  operator Assertion() const {
    return Assertion(passed) << report;
  }
};

/// Prints the report.
std::ostream& operator<<(std::ostream& stream, const Verdict& verdict);

/// For `allclose`.
struct AllcloseOptions {
  /// The tolerance, relative to the expected value.
  double rtol = 1e-5;
  /// The absolute tolerance, which is added to that.
  double atol = 1e-8;
  /// Whether a NaN matches a NaN.
  bool equal_nan = false;
};

/// Whether the shapes are equal and `|actual - expected| <= atol + rtol * |expected|` everywhere.
/// The report gives how many elements differ, and the worst one's index and values.
[[nodiscard]] Verdict allclose(const Tensor& actual, const Tensor& expected,
                               const AllcloseOptions& options = {});

}  // namespace spool
