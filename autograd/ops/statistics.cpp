#include <cmath>

#include <spool/autograd/ops.hpp>
#include <spool/autograd/ops/detail/arguments.hpp>

namespace spool {
namespace {

/// The lines from which order statistics are taken.
class Ranking {
 public:
  Ranking(std::string_view op, const Tensor& x, std::optional<Size> axis, bool keepdim)
      : lines_(detail::as_number(axis && x.rank() > 0 ? x : flatten(x))),
        axis_(axis ? detail::checked_axis(op, *axis, x) : 0),
        shape_(axis && x.rank() > 0 ? (keepdim ? detail::resized(x.shape(), axis_, 1)
                                               : detail::spliced(x.shape(), axis_, {}))
                                    : Shape(std::vector<Size>(keepdim ? x.rank() : 0, 1))) {
    if (size() == 0) detail::fail("{}: the reduced axis of {} has no elements", op, x.shape());
  }

  Size size() const { return lines_.size(axis_); }

  /// The elements that have `count` ranks from `first` up, or a NaN in a line that has one.
  std::vector<Tensor> ranked(Size first, Size count) const {
    const Tensor places =
        primitives::sorted_positions(lines_, axis_, detail::Order::ascending, {first, count});
    const Tensor top = argmax(lines_, axis_, {.keepdim = true});
    std::vector<Tensor> elements =
        unbind(gather(lines_, axis_,
                      where(isnan(gather(detail::value_of(lines_), axis_, top)), top, places)),
               axis_);
    for (Tensor& each : elements) each = reshape(each, shape_);
    return elements;
  }

 private:
  Tensor lines_;
  Size axis_;
  Shape shape_;
};

/// A running `combine` in linear work: neighbours are paired, and the pairs are run in turn.
Tensor running(const Tensor& x, Size axis, const auto& combine) {
  const Size size = x.rank() == 0 ? 1 : x.size(axis), pairs = size / 2;
  if (size < 2) return x;
  const Tensor odd =
      running(combine(slice(x, axis, 0, 2 * pairs, 2), slice(x, axis, 1, {}, 2)), axis, combine);
  const Tensor later = slice(x, axis, 2, {}, 2);
  const Tensor even =
      cat({slice(x, axis, 0, 1), combine(slice(odd, axis, 0, later.size(axis)), later)}, axis);
  const Tensor woven = flatten(stack({slice(even, axis, 0, pairs), odd}, axis + 1), axis, axis + 1);
  return size % 2 == 0 ? woven : cat({woven, slice(even, axis, -1)}, axis);
}

}  // namespace

Tensor median(const Tensor& x, std::optional<Size> axis, const ReduceOptions& options) {
  const Ranking ranking("median", x, axis, options.keepdim);
  return ranking.ranked((ranking.size() - 1) / 2, 1)[0];
}

Tensor quantile(const Tensor& x, double q, std::optional<Size> axis, const ReduceOptions& options) {
  if (!(q >= 0 && q <= 1)) detail::fail("quantile: q is {}, outside [0, 1]", q);
  const Ranking ranking("quantile", detail::as_floating(x), axis, options.keepdim);
  const double place = q * static_cast<double>(ranking.size() - 1),
               share = place - std::floor(place);
  const std::vector<Tensor> ends = ranking.ranked(static_cast<Size>(place), share == 0 ? 1 : 2);
  return share == 0 ? ends[0] : lerp(ends[0], ends[1], share);
}

Sorted cummax(const Tensor& input, Size axis) {
  axis = detail::checked_axis("cummax", axis, input);
  const Tensor x = detail::as_number(input), values = detail::value_of(x);
  if (x.rank() == 0) return {x, detail::Beside(x).integer(0)};
  const Tensor positions =
      reshape(detail::Beside(x).arange(x.size(axis)),
              detail::resized(std::vector<Size>(x.rank(), 1), axis, x.size(axis)));
  const Tensor leads = (values == running(values, axis, maximum)) | isnan(values);
  const Tensor indices = running(where(leads, positions, 0), axis, maximum);
  return {gather(x, axis, indices), indices};
}

Tensor logcumsumexp(const Tensor& x, Size axis) {
  return running(detail::as_floating(x), detail::checked_axis("logcumsumexp", axis, x), logaddexp);
}

}  // namespace spool
