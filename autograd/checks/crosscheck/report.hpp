#pragma once

#include <spool/autograd/checks/crosscheck/rounding.hpp>
#include <spool/autograd/checks/crosscheck/run.hpp>
#include <spool/autograd/crosscheck.hpp>

namespace spool::detail::crosschecking {

/// Words the outcome of a check of the `real` run. It is made outside the checked function.
class Report {
 public:
  using Part = CrosscheckResult::Part;

  explicit Report(const Run& real) : real_(real) {}

  /// `input` is -1 for a value.
  CrosscheckResult blaming(const Step& step, int input, const Tensor& result,
                           const Deviation& deviation) const;
  /// `step` is right for its inputs, but gives the first result whose digits are lost.
  CrosscheckResult cancelling(const Step& step, const Tensor& result,
                              const Deviation& deviation) const;
  /// `what`, an output or a whole gradient, departs, though no op that both runs made does.
  /// `suspect` is the first op that only the real run made, if there is one.
  CrosscheckResult in_the_end(Part part, std::string_view what, const Step* suspect,
                              const Tensor& result, const Deviation& deviation) const;
  static CrosscheckResult failure(Part part, std::string_view explanation);

 private:
  /// Names the op in `result`, with its inputs and its place.
  void locate(const Step& step, CrosscheckResult& result) const;
  const Leaf* nearest_parameter(const Step& step) const;

  const Run& real_;
  CallStack outside_ = CallStack::here();
};

}  // namespace spool::detail::crosschecking
