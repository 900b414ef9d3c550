#pragma once

#include <spool/tensor/tensor.hpp>

/// A loss's input and target must have the same shape: they are never broadcast. A mean over
/// nothing is 0.
namespace spool {

enum class Reduction : std::uint8_t {
  mean,
  sum,
  none,
  /// The sum, divided by the size of the first axis.
  batchmean,
};

struct LossOptions {
  Reduction reduction = Reduction::mean;
};

Tensor mse_loss(const Tensor& input, const Tensor& target, const LossOptions& options = {});
Tensor l1_loss(const Tensor& input, const Tensor& target, const LossOptions& options = {});

struct HuberOptions {
  Reduction reduction = Reduction::mean;
  /// Where the square gives way to a straight line.
  double delta = 1;
};

Tensor huber_loss(const Tensor& input, const Tensor& target, const HuberOptions& options = {});

struct ClassLossOptions {
  /// Where the input has its classes.
  Size axis = -1;
  /// `[classes]`. With labels, the mean is weighted.
  Tensor weight = {};
  /// This label adds nothing, and does not count toward the mean.
  Size ignore_index = -100;
  Reduction reduction = Reduction::mean;
  /// The share of each target that is spread evenly over all classes.
  double label_smoothing = 0;
};

/// `target` is i64 labels, shaped as `logits` without the class axis; or probabilities, shaped as
/// `logits`.
Tensor cross_entropy(const Tensor& logits, const Tensor& target,
                     const ClassLossOptions& options = {});
/// The same for labels, from log-probabilities.
Tensor nll_loss(const Tensor& log_probabilities, const Tensor& labels,
                const ClassLossOptions& options = {});

struct BinaryLossOptions {
  /// Multiplies each element's loss.
  Tensor weight = {};
  /// Multiplies the part of the loss that comes from a positive target.
  Tensor pos_weight = {};
  Reduction reduction = Reduction::mean;
};

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        const BinaryLossOptions& options = {});

struct DivergenceOptions {
  Reduction reduction = Reduction::mean;
  bool log_target = false;
};

/// `target * (log(target) - log_probabilities)`.
Tensor kl_div(const Tensor& log_probabilities, const Tensor& target,
              const DivergenceOptions& options = {});

struct CtcOptions {
  Size blank = 0;
  /// A mean first divides each loss by the length of its target.
  Reduction reduction = Reduction::mean;
  /// A target that is too long for its input then costs 0, not infinity.
  bool zero_infinity = false;
};

/// Minus the logarithm of the chance of all the alignments that spell each target. The tensors are
/// `[time, batch, classes]`, `[batch, labels]` with any padding, and two of `[batch]`.
Tensor ctc_loss(const Tensor& log_probabilities, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, const CtcOptions& options = {});

}  // namespace spool
