#include <spool/autograd/ops.hpp>
#include <spool/autograd/ops/detail/arguments.hpp>
#include <spool/autograd/scan.hpp>

namespace spool::detail {
namespace {

/// Combines neighbours, scans those pairs, and then fills in the places between them.
class Scan {
 public:
  Scan(Combiner combine, std::vector<Size> axes) : combine_(combine), axes_(std::move(axes)) {}

  Tensors of(const Tensors& xs) const {
    const Size length = xs[0].size(axes_[0]);
    if (length < 2) return xs;
    const Tensors odd = of(combined(sliced(xs, 0, length - 1, 2), sliced(xs, 1, length, 2)));
    const Tensors even =
        length == 2 ? sliced(xs, 0, 0, 1)
                    : combined(sliced(odd, 0, (length - 1) / 2, 1), sliced(xs, 2, length, 2));
    Tensors results;
    for (std::size_t k = 0; k < xs.size(); ++k) {
      const Size axis = axes_[k], pairs = even[k].size(axis);
      const Tensor between = stack({slice(odd[k], axis, 0, pairs), even[k]}, axis + 1);
      results.push_back(cat(
          {slice(xs[k], axis, 0, 1), flatten(between, axis, axis + 1), slice(odd[k], axis, pairs)},
          axis));
    }
    return results;
  }

  Tensors reversed(Tensors xs) const {
    for (std::size_t k = 0; k < xs.size(); ++k) xs[k] = flip(xs[k], axes_[k]);
    return xs;
  }

 private:
  Tensors sliced(Tensors xs, Size start, Size stop, Size step) const {
    for (std::size_t k = 0; k < xs.size(); ++k) xs[k] = slice(xs[k], axes_[k], start, stop, step);
    return xs;
  }

  Tensors combined(const Tensors& earlier, const Tensors& later) const {
    Tensors results = combine_(earlier, later);
    if (results.size() != later.size())
      fail("associative_scan: the function gave {} tensors for {}", results.size(), later.size());
    for (std::size_t k = 0; k < later.size(); ++k) {
      if (results[k].shape() == later[k].shape()) continue;
      fail("associative_scan: the function gave {} for {}; it must keep the shape of tensor {}",
           results[k].shape(), later[k].shape(), k);
    }
    return results;
  }

  Combiner combine_;
  std::vector<Size> axes_;
};

}  // namespace

Tensors run_scan(Combiner combine, const Tensors& elements, Size axis, const ScanOptions& options) {
  constexpr std::string_view op = "associative_scan";
  if (elements.empty()) fail("{}: there is no tensor among the elements", op);
  std::vector<Size> axes;
  for (const Tensor& x : elements) {
    require_rank(op, x, 1);
    axes.push_back(checked_axis(op, axis, x));
    if (x.size(axis) != elements[0].size(axis))
      fail("{}: {} and {} differ on axis {}", op, elements[0].shape(), x.shape(), axis);
  }
  const Scan scan(combine, std::move(axes));
  return options.reverse ? scan.reversed(scan.of(scan.reversed(elements))) : scan.of(elements);
}

}  // namespace spool::detail
