#include <spool/autograd/parameters/overlay.hpp>
#include <spool/autograd/tape/forward/tangent_level.hpp>
#include <spool/autograd/tape/gradient_ops.hpp>
#include <spool/autograd/transforms/jvp.hpp>
#include <spool/autograd/transforms/traced.hpp>
#include <spool/tensor/primitives/device_of.hpp>
#include <spool/tensor/random.hpp>

namespace spool {
namespace {

using detail::recorder;
using detail::TangentLevel;
using Taping = TangentLevel::Taping;

/// One call of `jvp`. It lives from before its function first runs.
class ForwardPass {
 public:
  explicit ForwardPass(const DerivativeOptions& options)
      : is_differentiable_(options.create_graph.value_or(is_recording())) {}

  /// `pass(level, taping)` seeds the level and runs the function. If that turns out to sweep ops
  /// that were left off the tape, it starts again with them on it.
  Jvp run(TensorList sources, TensorList directions, const auto& pass) {
    const EnableGrad recording;
    const detail::Setting<bool> expecting(recorder.expects_gradients, true);
    const Generator start = default_generator();
    Taping taping = is_differentiable_ ? Taping::as_needed : Taping::dropped;
    // Parameters are on the tape already, and a check must find every op there.
    if ((is_differentiable_ && !sources.empty()) || recorder.is_followed) taping = Taping::complete;
    std::optional<Jvp> result;
    while (!(result = attempt(taping, sources, directions, pass))) {
      taping = Taping::complete;
      default_generator() = start;
      restore_buffers();
    }
    return settled(result->value, result->tangent);
  }

  const detail::Overlay& watcher() const { return watcher_; }

 private:
  std::optional<Jvp> attempt(Taping taping, TensorList sources, TensorList directions,
                             const auto& pass) {
    TangentLevel level(taping, sources, directions);
    try {
      const Tensor value = detail::checked_value("jvp", pass(level, taping));
      if (!level.wants_tape()) return Jvp{value, level.tangent_of(value)};
    } catch (...) {
      // The function may have caught `TapeWanted`, and thrown something else.
      if (!level.wants_tape()) throw;
    }
    return {};
  }

  void restore_buffers() {
    for (const auto& [cell, value] : std::vector(watcher_.first_reads())) {
      if (!cell->identity() && &detail::array_of(watcher_.read(cell)) != &detail::array_of(value))
        watcher_.write(cell, value);
    }
  }

  /// The results are tracked only if something from outside the function is behind them.
  Jvp settled(const Tensor& value, const Tensor& tangent) const {
    const Jvp result{detail::without_spent_tangents(value),
                     tangent.defined() ? detail::without_spent_tangents(tangent)
                                       : detail::DeviceOf(value).zeros(
                                             value.shape(), detail::widened(value.dtype()))};
    const auto is_kept = [&](const Tensor& x) {
      return is_differentiable_ && x.tracked() &&
             (TangentLevel::reaches(x) || recorder.is_followed ||
              !detail::Interior({x}, first_).sources().empty());
    };
    return {is_kept(result.value) ? result.value : detail::value_of(result.value),
            is_kept(result.tangent) ? result.tangent : detail::value_of(result.tangent)};
  }

  bool is_differentiable_;
  detail::HiddenTangents outer_levels_ = detail::HiddenTangents::unless(is_differentiable_);
  std::uint64_t first_ = detail::next_entry_number();
  detail::Overlay watcher_;
};

/// `direction` as the tangent of `x`.
Tensor tangent_for(const Tensor& x, const Tensor& direction, const DerivativeOptions& options) {
  const bool is_recorded = options.create_graph.value_or(is_recording());
  const detail::Setting<bool> paused(recorder.paused, !is_recorded);
  const Tensor fitted =
      detail::on_device(detail::as_dtype(direction, detail::widened(x.dtype())), x.device());
  return is_recorded ? fitted : detail::value_of(fitted);
}

/// `x` on an entry of its own, which can hold its tangent.
Tensor argument_for(const Tensor& x, Taping taping) {
  if (taping == Taping::complete) return detail::tracked_argument(x);
  Tensor argument = taping == Taping::dropped ? detail::value_of(x) : detail::as_argument(x);
  if (!argument.tracked())
    detail::Entry::attach(argument, detail::Entry::Kind::carrier, "argument");
  return argument;
}

}  // namespace

Jvp jvp(const TensorFunction& f, const Tensor& x, const Tensor& direction,
        const DerivativeOptions& options) {
  detail::check_argument("jvp", x);
  detail::check_direction("jvp", x, direction);
  const Tensor dx = tangent_for(x, direction, options);
  ForwardPass forward(options);
  return forward.run({}, {}, [&](TangentLevel& level, Taping taping) {
    const std::uint64_t first = detail::next_entry_number();
    const Tensor argument = argument_for(x, taping);
    level.give(*detail::entry_of(argument), dx);
    Tensor value = f(argument);
    if (!level.wants_tape() && !level.tangent_of(value).defined())
      detail::require_use("jvp", {{{argument}, value}, {{value}, first}}, x, argument,
                          &forward.watcher());
    return value;
  });
}

Jvp detail::jvp_in_parameters(FunctionRef<Tensor()> f, TensorList parameters, TensorList directions,
                              const DerivativeOptions& options) {
  Tensors tangents;
  for (std::size_t k = 0; k < parameters.size(); ++k) {
    tangents.push_back(directions[k].defined() ? tangent_for(parameters[k], directions[k], options)
                                               : Tensor());
  }
  return ForwardPass(options).run(parameters, tangents, [&](TangentLevel&, Taping) { return f(); });
}

}  // namespace spool
