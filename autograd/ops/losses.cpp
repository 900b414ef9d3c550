#include <algorithm>

#include <spool/autograd/ops.hpp>
#include <spool/autograd/ops/detail/arguments.hpp>
#include <spool/autograd/record.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/primitives/derived.hpp>

namespace spool {

using detail::fail;

namespace {

void require_same_shape(std::string_view op, const Tensor& input, const Tensor& target) {
  if (input.shape() != target.shape()) {
    fail("{}: the input is {} but the target is {}; reshape one, or broadcast it with broadcast_to",
         op, input.shape(), target.shape());
  }
}

Tensor difference(std::string_view op, const Tensor& input, const Tensor& target) {
  require_same_shape(op, input, target);
  return detail::as_floating(input - target);
}

Tensor reduced(const Tensor& losses, Reduction reduction) {
  if (reduction == Reduction::none) return losses;
  if (reduction == Reduction::sum) return sum(losses);
  if (reduction == Reduction::mean && losses.numel() > 0) return mean(losses);
  const bool by_rows = reduction == Reduction::batchmean && losses.rank() > 0;
  return sum(losses) / std::max<Size>(by_rows ? losses.size(0) : losses.numel(), 1);
}

/// A mean divides by the sum of `weights`.
Tensor reduced(const Tensor& losses, Reduction reduction, const Tensor& weights) {
  if (reduction != Reduction::mean) return reduced(losses, reduction);
  const Tensor total = sum(weights);
  return sum(losses) / (total + (total == 0));
}

/// `x * factor`, where a factor of zero wins even over an infinite `x`.
Tensor weighted(const Tensor& x, const Tensor& factor) {
  return where(isinf(x) & (factor == 0), 0, x) * factor;
}

/// Checks the options, and moves the class axis of `x` to the end.
Tensor classes_last(std::string_view op, const Tensor& x, const ClassLossOptions& options) {
  detail::require_rank(op, x, 1);
  detail::require_floating(op, x);
  const Size axis = detail::checked_axis(op, options.axis, x);
  if (options.weight.defined() && options.weight.shape() != Shape{x.size(axis)}) {
    fail("{}: the weight is {}, but there are {} classes", op, options.weight.shape(),
         x.size(axis));
  }
  if (!(options.label_smoothing >= 0 && options.label_smoothing <= 1)) {
    fail("{}: label_smoothing is {}, outside [0, 1]", op, options.label_smoothing);
  }
  Tensor result = detail::as_computed(x);
  for (Size at = axis; at + 1 < x.rank(); ++at) result = transpose(result, at, at + 1);
  return result;
}

void check_labels(std::string_view op, const Tensor& scores, const Tensor& labels) {
  Shape wanted = scores.shape();
  wanted.erase(-1);
  if (labels.dtype() != DType::i64 || labels.shape() != wanted) {
    fail(
        "{}: the labels are {}{}, but must be i64{} with values in [0, {}); the classes are on the "
        "last axis unless {{.axis}} is given, and to(labels, DType::i64) converts floats",
        op, labels.dtype(), labels.shape(), wanted, scores.size(-1));
  }
}

/// Each row's loss, in one pass forward and one back.
Tensor fused_cross_entropy(const Tensor& logits, const Tensor& labels, Size ignored) {
  const Tensor log_probabilities = primitives::log_softmax_rows(logits);
  const Tensor kept = detail::kept_selector(labels);
  return record("cross_entropy", primitives::label_losses(log_probabilities, kept, ignored),
                wrt(logits, [=](const Tensor& dy) {
                  if (!detail::creates_graph())
                    return primitives::cross_entropy_backward(dy, log_probabilities, kept, ignored);
                  return unsqueeze(where(kept == ignored, 0, dy), -1) *
                         (softmax(logits) - (unsqueeze(kept, -1) ==
                                             detail::DeviceOf(logits).arange(logits.size(-1))));
                }));
}

Tensor label_loss(std::string_view op, const Tensor& log_probabilities, const Tensor& labels,
                  const ClassLossOptions& options) {
  const Size classes = log_probabilities.size(-1);
  const Tensor counts = labels != options.ignore_index;
  const Tensor safe_labels = where(counts, labels, 0);
  primitives::check_indices(op, safe_labels, classes);
  const Tensor picked = squeeze(gather(log_probabilities, -1, unsqueeze(safe_labels, -1)), -1);
  if (!options.weight.defined() && options.label_smoothing == 0)
    return reduced(where(counts, -picked, 0), options.reduction, counts);
  const Tensor class_weights =
      options.weight.defined()
          ? options.weight
          : detail::DeviceOf(log_probabilities).ones({classes}, log_probabilities.dtype());
  const Tensor weights = where(counts, class_weights[safe_labels], 0);
  Tensor losses = -weighted(picked, weights);
  if (const double smoothing = options.label_smoothing; smoothing > 0) {
    losses = (1 - smoothing) * losses - smoothing / static_cast<double>(classes) *
                                            sum(weighted(log_probabilities, class_weights), -1);
  }
  return reduced(where(counts, losses, 0), options.reduction, weights);
}

}  // namespace

Tensor mse_loss(const Tensor& input, const Tensor& target, const LossOptions& options) {
  return reduced(square(difference("mse_loss", input, target)), options.reduction);
}

Tensor l1_loss(const Tensor& input, const Tensor& target, const LossOptions& options) {
  return reduced(abs(difference("l1_loss", input, target)), options.reduction);
}

Tensor huber_loss(const Tensor& input, const Tensor& target, const HuberOptions& options) {
  const double delta = options.delta;
  if (!(delta > 0)) fail("huber_loss: delta is {}; it must be positive", delta);
  const Tensor error = difference("huber_loss", input, target);
  const Tensor size = abs(error), is_small = size < delta;
  return reduced(
      where(is_small, 0.5 * square(where(is_small, error, 0)), delta * (size - 0.5 * delta)),
      options.reduction);
}

Tensor cross_entropy(const Tensor& logits, const Tensor& target, const ClassLossOptions& options) {
  const Tensor scores = classes_last("cross_entropy", logits, options);
  if (is_floating(target.dtype()) && target.shape() == logits.shape()) {
    const double smoothing = options.label_smoothing;
    Tensor shares = (1 - smoothing) * classes_last("cross_entropy", target, options) +
                    smoothing / static_cast<double>(scores.size(-1));
    if (options.weight.defined()) shares *= options.weight;
    return reduced(-sum(weighted(log_softmax(scores), shares), -1), options.reduction);
  }
  check_labels("cross_entropy", scores, target);
  if (options.weight.defined() || options.label_smoothing > 0)
    return label_loss("cross_entropy", log_softmax(scores), target, options);
  return reduced(fused_cross_entropy(scores, target, options.ignore_index), options.reduction,
                 target != options.ignore_index);
}

Tensor nll_loss(const Tensor& log_probabilities, const Tensor& labels,
                const ClassLossOptions& options) {
  const Tensor scores = classes_last("nll_loss", log_probabilities, options);
  check_labels("nll_loss", scores, labels);
  return label_loss("nll_loss", scores, labels, options);
}

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        const BinaryLossOptions& options) {
  constexpr std::string_view op = "binary_cross_entropy_with_logits";
  require_same_shape(op, logits, target);
  const auto times = [&](const Tensor& x, const Tensor& weight) {
    if (!weight.defined()) return x;
    if (!detail::broadcasts_to(weight.shape(), x.shape()))
      fail("{}: the weight {} does not broadcast to {}", op, weight.shape(), x.shape());
    return x * weight;
  };
  const Tensor losses = weighted(softplus(-logits), times(target, options.pos_weight)) +
                        weighted(softplus(logits), 1 - target);
  return reduced(times(losses, options.weight), options.reduction);
}

Tensor kl_div(const Tensor& log_probabilities, const Tensor& target,
              const DivergenceOptions& options) {
  require_same_shape("kl_div", log_probabilities, target);
  const Tensor shares = options.log_target ? exp(target) : target;
  const Tensor log_shares = options.log_target ? target : log(where(target == 0, 1, target));
  return reduced(weighted(log_shares, shares) - weighted(log_probabilities, shares),
                 options.reduction);
}

}  // namespace spool
