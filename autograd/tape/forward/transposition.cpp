#include <cmath>
#include <deque>

#include <spool/autograd/tape/accumulator.hpp>
#include <spool/autograd/tape/backward_error.hpp>
#include <spool/autograd/tape/batching.hpp>
#include <spool/autograd/tape/forward/push.hpp>
#include <spool/autograd/tape/recorder.hpp>
#include <spool/autograd/tape/sweep.hpp>
#include <spool/tensor/primitives/arithmetic.hpp>
#include <spool/tensor/primitives/derived.hpp>
#include <spool/tensor/primitives/device_of.hpp>
#include <spool/tensor/random.hpp>

namespace spool::detail {
namespace {

/// A linear function scales exactly by a power of two.
constexpr double stretch = -1024;

/// Something of the shape and dtype of each result; undefined for one that is not a float.
Tensors results_of(Entry& op) {
  if (!op.joint) return {placeholder(op.shape(), op.dtype)};
  Tensors results;
  for (const Tensor& y : op.joint->results)
    results.push_back(is_floating(y.dtype()) ? y : Tensor());
  return results;
}

Tensors each_of(const Tensors& tensors, const auto& f) {
  Tensors results;
  for (const Tensor& x : tensors) results.push_back(x.defined() ? f(x) : x);
  return results;
}

/// The gradient along each edge that has a tangent. Each call draws the same random numbers.
Tensors pulled_back(Entry& op, const Tensors& dys, std::span<const Tensor> dxs, bool create_graph) {
  const SweepMode mode(create_graph);
  const Setting same_draws(default_generator(), default_generator());
  std::deque<Accumulator, pool::Allocator<Accumulator>> totals;
  for (const Edge& edge : op.edges()) totals.emplace_back(edge.input());
  pull_back(op, dys, [&](const Edge& edge) {
    const auto k = static_cast<std::size_t>(&edge - op.edges().data());
    return dxs[k].defined() ? &totals[k] : nullptr;
  });
  Tensors gradients;
  for (Accumulator& total : totals) gradients.push_back(total.total());
  return gradients;
}

double length_of_all(std::span<const Tensor> tensors) {
  double squares = 0;
  for (const Tensor& x : tensors)
    squares += x.defined() ? primitives::sum_of_squares({all_examples(x)}) : 0;
  return std::sqrt(squares);
}

/// The sum of some inner products, apart for each example of a `vmap`.
struct InnerProducts {
  void add(std::span<const Tensor> lefts, std::span<const Tensor> rights, double factor) {
    for (std::size_t k = 0; k < lefts.size(); ++k) {
      if (!lefts[k].defined() || !rights[k].defined()) continue;
      const Tensor terms =
          primitives::multiplied(converted(lefts[k], rights[k].dtype()), rights[k]);
      size_of_terms += length_of_all({&terms, 1});
      is_f64 &= terms.dtype() == DType::f64;
      const Tensor own = moved(primitives::summed_to(terms, {}), Device::cpu());
      const Tensor part = primitives::multiplied(converted(own, DType::f64), factor);
      total = total.defined() ? primitives::added(total, part) : part;
    }
  }

  Tensor total;
  double size_of_terms = 0;
  bool is_f64 = true;
};

/// The tests that one use of a backward function, to find tangents, must pass.
struct LinearityCheck {
  /// This finds a function that clips, saturates or normalises `dy`, or drops one sign of it.
  bool scales_exactly() const {
    const auto stretched = [](const Tensor& x) { return primitives::multiplied(x, stretch); };
    Tensors errors = pulled_back(op, each_of(probes, stretched), dxs, false);
    for (std::size_t k = 0; k < errors.size(); ++k) {
      if (!errors[k].defined() || !gradients[k].defined()) continue;
      errors[k] = primitives::finite_part(
          primitives::added(primitives::divided(errors[k], -stretch), gradients[k]));
    }
    return length_of_all(errors) <=
           1e-4 * length_of_all(each_of(gradients, primitives::finite_part));
  }

  /// This finds one that rounds `dy`, or picks among its elements: `<w, J dx>` must be `<Jᵀ w, dx>`
  /// for other gradients `w` too.
  bool agrees_at(const Tensors& others) const {
    InnerProducts difference;
    difference.add(others, dys, 1);
    difference.add(pulled_back(op, others, dxs, false), dxs, -1);
    const double error = length_of_all({&difference.total, 1});
    if (!(error > (difference.is_f64 ? 1e-5 : 1e-3) * difference.size_of_terms)) return true;
    // If the terms within the function cancel, both sides are its rounding errors.
    return error < (difference.is_f64 ? 1e-12 : 1e-4) * length_of_all(dxs);
  }

  Entry& op;
  std::span<const Tensor> dxs, dys;
  const Tensors &probes, &gradients;
};

}  // namespace

void push_by_transposing(Entry& op, std::span<const Tensor> dxs, std::span<Tensor> dys) {
  const bool is_trusted = is_built_in(op.op) && !(op.joint && op.joint->runs_users_code);
  const Tensors results = results_of(op);
  // A backward function that runs this op has not left the tape by that.
  const Setting same_exits(recorder.exits, recorder.exits);
  const Setting same_reading(has_read_elements, has_read_elements);
  Generator draws;
  const auto random_like = [&](const Tensor& y) {
    const DefaultDevice beside(op.device);
    const auto once_for_all = OpenLevels::none();
    return primitives::around_either_one(rand(y.shape(), widened(y.dtype()), draws));
  };
  // Not zeros, at which a backward function may take a short cut.
  const Tensors probes = each_of(results, [&](const Tensor& y) {
    Tensor probe = is_trusted ? primitives::expanded(
                                    DeviceOf(op.device).ones({}, widened(y.dtype())), y.shape())
                              : random_like(y);
    Entry::attach(probe, Entry::Kind::leaf, op.op);
    return probe;
  });
  const OpenLevels inside =
      levels_for_backward(op.joint ? std::span<const Level>(op.joint->levels) : op.levels());
  const SweepLevels examples_apart({}, {});
  const Tensors gradients = [&] {
    const Setting<bool> taping(recorder.tapes_tangents, true);
    return pulled_back(op, probes, dxs, true);
  }();

  Tensors outputs, seeds;
  for (std::size_t k = 0; k < dxs.size(); ++k) {
    if (!gradients[k].defined()) continue;
    outputs.push_back(gradients[k]);
    seeds.push_back(dxs[k]);
  }
  const Gradients found =
      sweep(outputs, seeds, {.create_graph = creates_graph(), .targets = TensorList(probes)});
  for (std::size_t k = 0; k < dys.size(); ++k)
    dys[k] = probes[k].defined() && found.contains(probes[k]) ? found[probes[k]] : Tensor();

  if (is_trusted) return;
  const Setting<Observer*> unobserved(recorder.observer, nullptr);
  const LinearityCheck check{op, dxs, dys, probes, gradients};
  if (check.scales_exactly() && check.agrees_at(each_of(results, random_like))) return;
  throw BackwardError(
      op.op, -1,
      "it is not linear in dy, as when it clips that, or solves only roughly; so "
      "forward mode needs a tangent rule, as in record(name, value, wrt(x, backward, tangent))");
}

}  // namespace spool::detail
