#pragma once

#include <cfloat>

#include <spool/autograd/ops.hpp>
#include <spool/autograd/ops/detail/arguments.hpp>
#include <spool/autograd/parameters/overlay.hpp>
#include <spool/autograd/tape/forward/tangent_level.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/primitives/arithmetic.hpp>
#include <spool/tensor/random.hpp>

/// What the solvers share. Their numbers, such as a residual, are tensors with no axes, so that
/// under `vmap` each example has its own.
namespace spool::detail::solving {

inline double epsilon_of(const Tensor& x) {
  return x.dtype() == DType::f64 ? DBL_EPSILON : FLT_EPSILON;
}

/// Of the elements; 0 if there are none.
inline Tensor largest_size(const Tensor& x) { return x.numel() == 0 ? sum(x) : amax(abs(x)); }

/// The largest element in any example; NaN if one is.
inline double worst_of(const Tensor& x) {
  const Tensor all = all_examples(value_of(x));
  return all.numel() == 0 ? 0 : amax(all).item();
}

inline bool holds_everywhere(const Tensor& mask) { return !primitives::holds_anywhere(!mask); }

inline Tensor dot(const Tensor& a, const Tensor& b) { return sum(a * b); }

/// 0 where the divisor is.
inline Tensor quotient(const Tensor& x, const Tensor& divisor) {
  return where(divisor == 0, 0, x / divisor);
}

/// While it lives, this thread searches for a value whose derivatives come from elsewhere. So
/// nothing is recorded or watched, and a backward function that is running has not left the tape.
class Searching {
  HiddenTangents hidden_;
  Setting<Observer*> unobserved_{recorder.observer, nullptr};
  Setting<bool> unfollowed_{recorder.is_followed, false};
  Setting<Exits> same_exits_{recorder.exits, recorder.exits};
  Setting<bool> same_reading_{has_read_elements, has_read_elements};
  Setting<bool> paused_{recorder.paused, true};
};

/// Numbers near 1 and -1, in the form of `x`. They are the same for every example.
inline Tensor probe_like(const Tensor& x, std::uint64_t seed = 0) {
  Generator draws(seed);
  const auto once_for_all = OpenLevels::none();
  return primitives::around_either_one(rand_like(DeviceOf(x).zeros(x.shape(), x.dtype()), draws));
}

/// A user's function, whose result must be a float with the shape of its last argument. It is the
/// same function at every call: it draws the same random numbers, and changes no Buffer.
template <class Function>
struct Checked {
  Tensor operator()(const auto&... arguments) const {
    const Overlay unchanged({}, std::identity{});
    return with_effects(arguments...);
  }

  /// The one call that may change Buffers.
  Tensor with_effects(const auto&... arguments) const {
    default_generator() = start;
    const Tensor result = f(arguments...);
    const Tensor& x = std::get<sizeof...(arguments) - 1>(std::tie(arguments...));
    if (!result.defined()) fail("{}: the function gave an undefined tensor", op);
    if (result.shape() != x.shape() || !is_floating(result.dtype())) {
      fail("{}: the function gave {}{} for {}{}, but must give floats of the same shape", op,
           result.dtype(), result.shape(), x.dtype(), x.shape());
    }
    return to(result, widened(promoted(result.dtype(), x.dtype())));
  }

  std::string_view op;
  Function f;
  Generator start = default_generator();
};

inline void check_tolerance(std::string_view op, std::string_view name,
                            std::optional<double> value) {
  if (value && !(*value >= 0 && std::isfinite(*value)))
    fail("{}: {} is {}; it must be finite, and not negative", op, name, *value);
}

}  // namespace spool::detail::solving
