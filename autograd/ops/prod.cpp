#include <numbers>

#include <spool/autograd/ops.hpp>
#include <spool/autograd/ops/detail/reduced.hpp>
#include <spool/autograd/ops/detail/shortcut.hpp>
#include <spool/autograd/record.hpp>

// `prod` and `cumprod`.
namespace spool {
namespace {

/// Partial products may leave f32's range, and then come back into it.
Tensor in_double(const Tensor& x, const auto& products) {
  return detail::widened(x.dtype()) == DType::f32 ? to(products(to(x, DType::f64)), DType::f32)
                                                  : products(detail::as_number(x));
}

/// A tree of products needs no division, so every derivative is exact at zeros too.
Tensor tree_product(Tensor x, detail::AxisSet axes) {
  for (Size axis = 0; axis < x.rank(); ++axis) {
    while (axes[axis] && x.size(axis) > 1) {
      const Size half = x.size(axis) / 2;
      const Tensor pairs = slice(x, axis, 0, half) * slice(x, axis, half, 2 * half);
      x = 2 * half == x.size(axis) ? pairs : cat({pairs, slice(x, axis, -1)}, axis);
    }
  }
  return x;
}

/// Each round doubles how far back every product reaches, and none divides.
Tensor running_products(Tensor x, Size axis, const auto& times) {
  for (Size reach = 1; x.rank() > 0 && reach < x.size(axis); reach *= 2) {
    x = cat({slice(x, axis, 0, reach), times(slice(x, axis, reach), slice(x, axis, 0, -reach))},
            axis);
  }
  return x;
}

/// `a * b`, in whose backward a factor of zero wins over a gradient that has overflowed.
Tensor guarded_product(const Tensor& a, const Tensor& b) {
  const auto times = [](const Tensor& factor) {
    return [factor](const Tensor& dy) { return where(isinf(dy) & (factor == 0), 0, dy) * factor; };
  };
  return detail::record_pointwise("mul", detail::value_of(a) * detail::value_of(b),
                                  wrt(a, times(b)), wrt(b, times(a)));
}

/// In three steps, each of which is finite, and which together span all of f64.
Tensor times_power_of_two(const Tensor& x, const Tensor& exponents) {
  const Tensor whole = clamp(exponents, -2400, 2400), third = round(whole / 3);
  const Tensor factor = pow(2, third);
  return x * factor * factor * pow(2, whole - 2 * third);
}

/// Running products of f64 with the exponents kept apart, so that no partial product overflows.
Tensor balanced_products(const Tensor& x, Size axis) {
  const Tensor values = detail::value_of(x);
  const Tensor sizes = where(isfinite(values) & (values != 0), abs(values), 1);
  const Tensor levels = round(cumsum(log(sizes) / std::numbers::ln2, axis));
  const Tensor steps = levels - transpose(pad(transpose(levels, axis, -1), {1, -1}), axis, -1);
  return times_power_of_two(running_products(times_power_of_two(x, -steps), axis, guarded_product),
                            levels);
}

bool has_left_range(const Tensor& x, const Tensor& products) {
  return x.rank() > 0 && !primitives::is_finite(products);
}

Tensor composed_product(const Tensor& x, const detail::Reduced& reduced) {
  const auto products = [&](const Tensor& wide) {
    Tensor result = tree_product(wide, reduced.axes);
    if (!has_left_range(wide, result)) return result;
    Axes reduced_last;
    for (const bool is_reduced : {false, true}) {
      for (Size axis = 0; axis < x.rank(); ++axis) {
        if (reduced.axes[axis] == is_reduced) reduced_last.push_back(axis);
      }
    }
    const Tensor rows = reshape(permute(wide, reduced_last), {-1, reduced.count});
    return select(balanced_products(rows, 1), 1, -1);
  };
  return reshape(in_double(x, products), reduced.result);
}

Tensor composed_running_products(const Tensor& x, Size axis) {
  return in_double(x, [axis](const Tensor& wide) {
    const Tensor result = running_products(wide, axis, std::multiplies{});
    return has_left_range(wide, result) ? balanced_products(wide, axis) : result;
  });
}

/// What is not finite may have left the range on the way, and is left to the composition.
Tensor by_kernel(const OpName& op, const Tensor& x, Size axis, detail::cpu_only::Products kind,
                 const auto& composition) {
  if (!detail::takes_shortcut(x) || x.rank() == 0) return composition(x);
  const Tensor value = detail::cpu_only::products_along(detail::fusion::computed(x), axis, kind);
  if (!primitives::is_finite(value)) return composition(x);
  const auto backward = [=](const Tensor& dy, const detail::Tensors& xs) {
    const Tensor dx = detail::cpu_only::products_backward(
        detail::fusion::computed(dy), detail::fusion::computed(xs[0]), axis, kind);
    return primitives::is_finite(dx) ? detail::Tensors{dx} : detail::Tensors();
  };
  return detail::record_shortcut(
      op, value, {x}, [=](const detail::Tensors& xs) { return composition(xs[0]); }, backward);
}

}  // namespace

Tensor prod(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  const detail::Reduced reduced("prod", x, axes, options.keepdim);
  if (reduced.count == 0) return sum(x, axes, options) + 1;
  const bool is_whole = reduced.count == x.numel();
  if (!is_whole && reduced.axes.count() != 1) return composed_product(x, reduced);
  const Size axis = is_whole ? 0 : std::countr_zero(reduced.axes.to_ulong());
  const auto composition = [axis](const Tensor& lines) {
    return composed_product(lines, {"prod", lines, axis, true});
  };
  return reshape(by_kernel("prod", is_whole ? flatten(x) : x, axis,
                           detail::cpu_only::Products::whole, composition),
                 reduced.result);
}

Tensor cumprod(const Tensor& x, Size axis) {
  axis = detail::checked_axis("cumprod", axis, x);
  return by_kernel("cumprod", x, axis, detail::cpu_only::Products::running,
                   [axis](const Tensor& lines) { return composed_running_products(lines, axis); });
}

}  // namespace spool
