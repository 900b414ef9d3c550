// The Laplacian goes forward through the ops, beside the slopes in every direction. So it forms no
// Hessian, and only the slopes have an axis for the directions.

#include <spool/autograd/tape/batching.hpp>
#include <spool/autograd/tape/forward/forward_sweep.hpp>
#include <spool/autograd/tape/forward/push.hpp>
#include <spool/autograd/tape/forward/tangent_level.hpp>
#include <spool/autograd/tape/gradient_ops.hpp>
#include <spool/autograd/transforms/units.hpp>
#include <spool/tensor/primitives/device_of.hpp>

namespace spool::detail {
namespace {

/// A tensor's first derivative along each of some directions, and the sum of its second ones.
struct Jet {
  Tensor slope, curvature;
};

Tensor plus(const Tensor& a, const Tensor& b) {
  return !a.defined() ? b : !b.defined() ? a : sum_of(a, b);
}

Tensors parts_of(std::span<const Jet> jets, Tensor Jet::* part) {
  Tensors parts;
  for (const Jet& jet : jets) parts.push_back(jet.*part);
  return parts;
}

Tensors pushed(Entry& op, const Tensors& dxs) {
  Tensors dys(op.result_count());
  if (std::ranges::any_of(dxs, &Tensor::defined)) push_forward(op, dxs, dys);
  return dys;
}

/// Takes jets through one op after another, for one direction or for a `vmap` of them.
struct SecondOrder {
  /// By the chain rule, `y''` is the tangent rule at `x''`, plus the rule's own derivative at `x'`.
  void operator()(Entry& op, std::span<const Jet> xs, std::span<Jet> ys) const {
    const Tensors slopes = parts_of(xs, &Jet::slope);
    const Tensors curvatures = pushed(op, parts_of(xs, &Jet::curvature));
    const bool takes_results = op.joint ? op.joint->keeps_results : static_cast<bool>(op.result);
    if (takes_results) {
      for (std::size_t k = 0; const Tensor& slope : pushed(op, slopes)) ys[k++].slope = slope;
    }
    const Tensors of_rule = rule_derivatives(op, slopes, ys, takes_results);
    for (std::size_t k = 0; k < ys.size(); ++k)
      ys[k].curvature = plus(curvatures[k], over_directions(of_rule[k]));
  }

  /// The derivatives of the op's tangent rule, as its inputs move along their slopes. Running the
  /// rule gives the results' slopes too, unless those had to be known first.
  Tensors rule_derivatives(Entry& op, const Tensors& slopes, std::span<Jet> ys,
                           bool knows_slopes) const {
    // A user's rule may have captured any tensor that came from the argument.
    Tensors sources{argument}, directions{direction};
    for (std::size_t k = 0; k < slopes.size(); ++k) {
      sources.push_back(stand_in_for(op.edges()[k].input()));
      directions.push_back(slopes[k]);
    }
    // The same tensor may be both an input and a slope, and only the input moves.
    Tensors of_rule, held;
    for (const Tensor& slope : slopes) held.push_back(slope.tracked() ? as_argument(slope) : slope);
    TangentLevel level(TangentLevel::Taping::complete, sources, directions);
    for (const Tensor& slope : held) level.hold_constant(slope);
    for (std::int32_t k = 0; knows_slopes && k < std::ssize(ys); ++k)
      level.give(op, ys[k].slope, k);
    const SweepMode mode(true);
    for (std::size_t k = 0; const Tensor& slope : pushed(op, held)) {
      of_rule.push_back(settled(level.tangent_of(slope)));
      if (!knows_slopes) ys[k].slope = settled(slope);
      ++k;
    }
    return of_rule;
  }

  Tensor settled(const Tensor& x) const { return is_recorded ? x : value_of(x); }

  Tensor over_directions(const Tensor& x) const {
    const Batch* batch = batch_in(direction);
    return x.defined() && batch != nullptr ? sum_over(x, batch->level) : x;
  }

  Tensor argument, direction;
  bool is_recorded;
};

}  // namespace
}  // namespace spool::detail

spool::Tensor spool::laplacian(const TensorFunction& f, const Tensor& x,
                               const DerivativeOptions& options) {
  using namespace detail;
  const Traced function = traced("laplacian", f, x);
  const auto& [inputs, value] = function.linear;
  // It nearly always goes into a loss, so its ops are recorded at once.
  const bool is_recorded =
      options.create_graph.value_or(is_recording() && !function.interior.sources().empty());
  const auto hidden = HiddenTangents::unless(is_recorded);
  Tensor total;
  if (value.tracked() && x.numel() > 0) {
    const ForwardSweep forward(inputs, *entry_of(value));
    over_units(x, Survey(function.linear).sweeps_in_chunk, [&](const Tensor& unit) {
      const SweepMode mode(is_recorded);
      const std::array<Jet, 1> start{{{unit, {}}}};
      total =
          plus(total, forward.run<Jet>(start, SecondOrder{inputs[0], unit, is_recorded}).curvature);
      return Tensors();
    });
  }
  return total.defined() ? total : DeviceOf(value).zeros(value.shape(), widened(value.dtype()));
}
