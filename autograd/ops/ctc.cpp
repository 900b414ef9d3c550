// Connectionist temporal classification (Graves and others, 2006).

#include <spool/autograd/ops.hpp>
#include <spool/autograd/ops/detail/arguments.hpp>

namespace spool {

Tensor ctc_loss(const Tensor& log_probabilities, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, const CtcOptions& options) {
  constexpr std::string_view op = "ctc_loss";
  const Tensor x = detail::as_computed(log_probabilities);
  if (x.rank() != 3 || targets.rank() != 2 || targets.size(0) != x.size(1) ||
      input_lengths.shape() != Shape{x.size(1)} ||
      target_lengths.shape() != input_lengths.shape()) {
    detail::fail(
        "{}: {}, {}, {} and {} are not [time, batch, classes], [batch, labels], [batch] and "
        "[batch]",
        op, x.shape(), targets.shape(), input_lengths.shape(), target_lengths.shape());
  }
  detail::require_floating(op, x);
  const Size time = x.size(0), batch = x.size(1), classes = x.size(2), longest = targets.size(1),
             states = 2 * longest + 1;
  if (options.blank < 0 || options.blank >= classes)
    detail::fail("{}: the blank {} is outside [0, {})", op, options.blank, classes);
  primitives::check_indices("ctc_loss, in input_lengths", input_lengths, time + 1);
  primitives::check_indices("ctc_loss, in target_lengths", target_lengths, longest + 1);
  const detail::DeviceOf same_device(x);
  const Tensor counts = unsqueeze(target_lengths, 1),
               labels = where(same_device.arange(longest) < counts, targets, options.blank);
  primitives::check_indices("ctc_loss, in targets", labels, classes);

  // The states are the labels, with a blank before, between and after. A path may skip a blank
  // between labels that differ.
  const Tensor blanks = same_device.full({batch, longest}, options.blank, DType::i64);
  const Tensor spelt = pad(flatten(stack({blanks, labels}, 2), 1), {0, 1}, options.blank);
  // The logarithms of long paths are large, and it is their differences that count.
  const DType wide = detail::widest_float(x.device());
  const Tensor never = same_device.full({batch, 2}, -HUGE_VAL, wide),
               free = same_device.zeros({}, wide);
  const Tensor skipping =
      where(spelt == slice(pad(spelt, {2, 0}, options.blank), 1, 0, states), -HUGE_VAL, free);
  const Tensor emitted = to(gather(x, 2, broadcast_to(spelt, {time, batch, states})), wide);
  const Tensor has_ended =
      reshape(same_device.arange(time), {time, 1, 1}) >= unsqueeze(input_lengths, 1);

  Tensor paths =
      broadcast_to(where(same_device.arange(states) == 0, free, -HUGE_VAL), {batch, states});
  for (Size t = 0; t < time; ++t) {
    const Tensor earlier = cat({never, paths}, 1);
    const Tensor arriving =
        logsumexp(stack({paths, slice(earlier, 1, 1, -1), slice(earlier, 1, 0, -2) + skipping}), 0);
    paths = where(has_ended[t], paths, arriving + emitted[t]);
  }
  const Tensor likelihoods =
      to(logsumexp(gather(cat({never, paths}, 1), 1, 2 * counts + 1 + same_device.arange(2)), 1),
         x.dtype());
  Tensor losses = options.zero_infinity ? where(isinf(likelihoods), 0, -likelihoods) : -likelihoods;
  if (options.reduction == Reduction::none) return losses;
  if (options.reduction == Reduction::sum) return sum(losses);
  return sum(options.reduction == Reduction::mean ? losses / clamp_min(target_lengths, 1)
                                                  : losses) /
         std::max<Size>(batch, 1);
}

}  // namespace spool
