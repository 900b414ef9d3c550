#pragma once

/// The options that derivatives of functions share.
namespace spool {
namespace detail {

/// A `bool` option that also knows whether it was given. If not, it reads as false.
struct Flag {
  Flag() = default;
  Flag(bool given) : value(given), is_given(true) {}
  operator bool() const { return value; }
  bool value_or(bool otherwise) const { return is_given ? value : otherwise; }

  bool value = false;
  bool is_given = false;
};

}  // namespace detail

/// For `jvp`, `hvp`, `jacobian`, `hessian`, `laplacian` and a `Pullback`.
struct DerivativeOptions {
  /// If this is left out, the result is differentiable as any op's is. `false` gives a plain value,
  /// which keeps no graph alive. `true` records the sweeps at once, even under `NoGrad`, which
  /// saves a sweep if a gradient is sure to arrive.
  detail::Flag create_graph = {};
};

}  // namespace spool
