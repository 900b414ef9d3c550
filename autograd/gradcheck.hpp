#pragma once

#include <spool/autograd/parameters/declarations.hpp>
#include <spool/autograd/parameters/nested.hpp>
#include <spool/tensor/allclose.hpp>

/// Checking derivatives against finite differences.
namespace spool {

/// For `gradcheck`.
struct GradcheckOptions {
  /// Derivatives are checked up to this order, which is at most 6.
  int order = 1;
  /// Relative to the size of the gradients.
  double tolerance = 1e-5;
  /// With more input or output elements than this, random directions replace the full Jacobian.
  Size full_jacobian_limit = 500;
  /// Of the differences, relative to the inputs. A function that rounds to f32, or that iterates
  /// only to a tolerance, needs about 1e-3.
  double step = 1e-6;
};

/// Converts to `bool` and prints a report. After a failure, the fields say what the report says.
struct GradcheckResult : Verdict {
  /// Why a check fails.
  enum class Cause : std::uint8_t {
    /// The check passed.
    none,
    /// `op`'s backward function disagrees with its value, throws, or gives the wrong shape.
    wrong_backward,
    /// `op`'s value depends on the inputs in a way that the tape does not record.
    cut_graph,
    /// `op` has no derivative at this point. It is not to blame: move the inputs.
    kink,
    /// The module uses a Parameter that its `visit` leaves out.
    undeclared_parameter,
    /// The function overflows, reads a Parameter on another thread, or gives NaN, two results for
    /// the same inputs, or values whose rounding hides their gradients.
    unusable_function,
    /// The derivatives disagree, but no one op does.
    unknown,
    /// `op` rounds to less than f64, which hides a small step. Pass a larger `step`.
    lost_precision,
    /// `op` drops some elements, but their slopes are NaN or infinite, and zero times that is NaN.
    unchosen_branch,
    /// `op` states a tangent rule that disagrees with its backward function, or throws.
    wrong_tangent,
  };

  /// The worst disagreement, in one element of an input or a parameter.
  struct Mismatch {
    /// `input 0`, or a parameter's path.
    std::string path;
    /// Of the element.
    Shape index;
    /// The derivative by the tape.
    double analytic = 0;
    /// The derivative by differences.
    double numeric = 0;
  };

  /// `none` if it passed.
  Cause cause = Cause::none;
  /// The worst disagreement.
  Mismatch mismatch;
  /// The name of the op to blame; empty if there is none to name.
  std::string op;
  /// The place of that op's `record` call.
  Location location;
  /// Which of the op's inputs, from 0; or -1.
  int input = -1;
};

namespace detail {

GradcheckResult check_gradients(
    const GradcheckOptions& options,
    const std::function<std::vector<Tensor>(const std::vector<Tensor>&)>& f,
    const std::vector<Tensor>& inputs, const std::optional<Declared>& declared);

}  // namespace detail

/// Compares the derivatives of `f(inputs...)` with finite differences, in f64, and on a mismatch
/// finds the op to blame. `f` is a function or a module, and is left as it was. It checks the float
/// tensors among the inputs and every Parameter that `f` reads; other inputs pass through. Inputs
/// and results may be tuples, ranges or small structs of tensors.
template <class F, class... Inputs>
[[nodiscard]] GradcheckResult gradcheck(const GradcheckOptions& options, F&& f,
                                        const Inputs&... inputs) {
  const std::tuple<std::decay_t<const Inputs&>...> arguments(inputs...);
  return detail::check_gradients(options, detail::on_tensors(f, arguments),
                                 detail::tensors_in<detail::TensorRole::arguments>(arguments),
                                 detail::declared_by(f, inputs...));
}

template <class F, class... Inputs>
  requires(!std::same_as<std::decay_t<F>, GradcheckOptions>)
[[nodiscard]] GradcheckResult gradcheck(F&& f, const Inputs&... inputs) {
  return gradcheck(GradcheckOptions{}, f, inputs...);
}

/// These two pick out spool's `tanh`, say, from the C library's.
[[nodiscard]] GradcheckResult gradcheck(const GradcheckOptions& options, Tensor (*f)(const Tensor&),
                                        const Tensor& x);
[[nodiscard]] inline GradcheckResult gradcheck(Tensor (*f)(const Tensor&), const Tensor& x) {
  return gradcheck({}, f, x);
}

}  // namespace spool
