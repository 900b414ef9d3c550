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

/// Sums of exponentials, each as its largest term, a constant, and its size in that unit. One
/// logarithm for both would lose digits of the gradient wherever the elements are large.
struct Sums {
  /// Of the first axis.
  Sums steps(Size start, Size count, Size gap) const {
    return {slice(top, 0, start, start + count * gap, gap),
            slice(size, 0, start, start + count * gap, gap)};
  }

  friend Sums operator+(const Sums& a, const Sums& b) {
    const Tensor top = maximum(a.top, b.top);
    const auto share = [&](const Sums& part) {
      return part.size * exp(where(part.top == top, 0, part.top - top));
    };
    return {top, share(a) + share(b)};
  }

  Tensor top, size;
};

/// In linear work: neighbours are paired, and the pairs are run in turn.
Sums running(const Sums& x) {
  const Size count = x.top.size(0), pairs = count / 2, later = (count - 1) / 2;
  if (count < 2) return x;
  const Sums odd = running(x.steps(0, pairs, 2) + x.steps(1, pairs, 2)),
             even = odd.steps(0, later, 1) + x.steps(2, later, 2);
  const auto woven = [&](Tensor Sums::* part) {
    return cat({slice(x.*part, 0, 0, 1),
                flatten(stack({slice(odd.*part, 0, 0, later), even.*part}, 1), 0, 1),
                slice(odd.*part, 0, later)});
  };
  return {woven(&Sums::top), woven(&Sums::size)};
}

}  // namespace

Tensor median(const Tensor& x, std::optional<Size> axis, const ReduceOptions& options) {
  const Ranking ranking("median", x, axis, options.keepdim);
  Tensor middle = ranking.ranked((ranking.size() - 1) / 2, 1)[0];
  if (axis || !is_floating(x.dtype())) return middle;
  return record("median", detail::value_of(middle), wrt(x, [x](const Tensor& dy, const Tensor& y) {
                  const Tensor ties = (x == y) | isnan(x);
                  return where(ties, dy / sum(ties), 0);
                }));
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
  const Tensor x = detail::as_number(input),
               indices = record("cummax", primitives::running_leaders(x, axis));
  return {gather(x, axis, indices), indices};
}

Tensor logcumsumexp(const Tensor& input, Size axis) {
  axis = detail::checked_axis("logcumsumexp", axis, input);
  // A copy with that axis first, so that each step is whole vectors for the kernels.
  const Tensor turned = transpose(detail::as_floating(input), 0, axis);
  const detail::AroundAxes sizes(turned.shape(), 0);
  const Tensor x = reshape(flatten(turned), {sizes.size, sizes.inner}), fixed = detail::value_of(x);
  const auto [top, size] = running({fixed, exp(where(isinf(x), 0, x - fixed))});
  return transpose(reshape(top + log(size), turned.shape()), 0, axis);
}

}  // namespace spool
