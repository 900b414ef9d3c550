#pragma once

#include <spool/tensor/tensor.hpp>

/// A loss's input and target must have the same shape: they are never broadcast. A mean over
/// nothing is 0.
namespace spool {

/// How the losses of the elements become one.
enum class Reduction : std::uint8_t {
  /// Their mean.
  mean,
  /// Their sum.
  sum,
  /// All are kept.
  none,
  /// The sum, divided by the size of the first axis.
  batchmean,
};

/// For `mse_loss` and `l1_loss`.
struct LossOptions {
  /// How the losses become one.
  Reduction reduction = Reduction::mean;
};

/// `(input - target)²`.
Tensor mse_loss(const Tensor& input, const Tensor& target, const LossOptions& options = {});
/// `abs(input - target)`.
Tensor l1_loss(const Tensor& input, const Tensor& target, const LossOptions& options = {});

/// For `huber_loss`.
struct HuberOptions {
  /// How the losses become one.
  Reduction reduction = Reduction::mean;
  /// Where the square gives way to a straight line.
  double delta = 1;
};

/// Half the squared error up to `delta`, and a straight line beyond.
Tensor huber_loss(const Tensor& input, const Tensor& target, const HuberOptions& options = {});

/// For `cross_entropy` and `nll_loss`.
struct ClassLossOptions {
  /// Where the input has its classes.
  Size axis = -1;
  /// `[classes]`. With labels, the mean is weighted.
  Tensor weight = {};
  /// This label adds nothing, and does not count toward the mean.
  Size ignore_index = -100;
  /// How the losses become one.
  Reduction reduction = Reduction::mean;
  /// The share of each target that is spread evenly over all classes.
  double label_smoothing = 0;
};

/// Minus `log_softmax` at the target. `target` is i64 labels, shaped as `logits` without the class
/// axis; or probabilities, shaped as `logits`.
Tensor cross_entropy(const Tensor& logits, const Tensor& target,
                     const ClassLossOptions& options = {});
/// The same for labels, from log-probabilities.
Tensor nll_loss(const Tensor& log_probabilities, const Tensor& labels,
                const ClassLossOptions& options = {});

/// For `binary_cross_entropy_with_logits`.
struct BinaryLossOptions {
  /// Multiplies each element's loss.
  Tensor weight = {};
  /// Multiplies the part of the loss that comes from a positive target.
  Tensor pos_weight = {};
  /// How the losses become one.
  Reduction reduction = Reduction::mean;
};

/// The cross-entropy of `sigmoid(logits)` with a target in [0, 1], without overflow.
Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        const BinaryLossOptions& options = {});

/// For `kl_div`.
struct DivergenceOptions {
  /// How the losses become one.
  Reduction reduction = Reduction::mean;
  /// The target is given as logarithms too.
  bool log_target = false;
};

/// `target * (log(target) - log_probabilities)`.
Tensor kl_div(const Tensor& log_probabilities, const Tensor& target,
              const DivergenceOptions& options = {});

/// For `ctc_loss`.
struct CtcOptions {
  /// The class that stands for no label.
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
