#include <spool/tensor/kernels/fused/rows.hpp>
#include <spool/tensor/kernels/pointwise/map.hpp>
#include <spool/tensor/kernels/simd/gamma_functions.hpp>

namespace spool::kernels::fused {
namespace {

/// The loop for a formula of `Arity` operands, which start at row `First`.
template <class T, std::size_t Arity, std::size_t First = 1, class Formula>
RowKernel loop_of(Formula /*stateless*/) {
  return [](Size count, std::byte* const* rows) {
    [&]<std::size_t... K>(std::index_sequence<K...>) {
      run_row(Formula{}, count, std::array{reinterpret_cast<T*>(rows[0])},
              reinterpret_cast<const T*>(rows[First + K])...);
    }(std::make_index_sequence<Arity>{});
  };
}

template <class T>
RowKernel row_kernel_in(Operation operation) {
  using V = Lanes<T>;
  switch (operation) {
      // clang-format off
    case Operation::input:
    case Operation::constant: return loop_of<T, 1>([](V x) { return x; });
    case Operation::negate: return loop_of<T, 1>([](V x) { return -x; });
    case Operation::abs: return loop_of<T, 1>([](V x) { return abs(x); });
    case Operation::add: return loop_of<T, 2>([](V a, V b) { return a + b; });
    case Operation::subtract: return loop_of<T, 2>([](V a, V b) { return a - b; });
    case Operation::multiply: return loop_of<T, 2>([](V a, V b) { return a * b; });
    case Operation::divide: return loop_of<T, 2>([](V a, V b) { return a / b; });
    case Operation::fma: return loop_of<T, 3>([](V a, V b, V c) { return fma(a, b, c); });
    case Operation::sqrt: return loop_of<T, 1>([](V x) { return sqrt(x); });
    case Operation::choose: return loop_of<T, 3>([](V mask, V a, V b) { return V::from_bits((mask.bits() & a.bits()) | (~mask.bits() & b.bits())); });
    case Operation::equal: return loop_of<T, 2>([](V a, V b) { return V::from_bits((a == b).bits); });
    case Operation::unequal: return loop_of<T, 2>([](V a, V b) { return V::from_bits(~(a == b).bits); });
    case Operation::less: return loop_of<T, 2>([](V a, V b) { return V::from_bits((a < b).bits); });
    case Operation::less_equal: return loop_of<T, 2>([](V a, V b) { return V::from_bits((a <= b).bits); });
    case Operation::both: return loop_of<T, 2>([](V a, V b) { return V::from_bits(a.bits() & b.bits()); });
    case Operation::either: return loop_of<T, 2>([](V a, V b) { return V::from_bits(a.bits() | b.bits()); });
    case Operation::pow: return loop_of<T, 2>([](V a, V b) { return pow(a, b); });
    case Operation::fmod: return loop_of<T, 2>([](V a, V b) { return fmod(a, b); });
    case Operation::atan2: return loop_of<T, 2>([](V a, V b) { return atan2(a, b); });
    case Operation::exp: return loop_of<T, 1>([](V x) { return exp(x); });
    case Operation::exp2: return loop_of<T, 1>([](V x) { return exp2(x); });
    case Operation::expm1: return loop_of<T, 1>([](V x) { return expm1(x); });
    case Operation::log: return loop_of<T, 1>([](V x) { return log(x); });
    case Operation::log1p: return loop_of<T, 1>([](V x) { return log1p(x); });
    case Operation::sin: return loop_of<T, 1>([](V x) { return sin(x); });
    case Operation::cos: return loop_of<T, 1>([](V x) { return cos(x); });
    case Operation::tan: return loop_of<T, 1>([](V x) { return tan(x); });
    case Operation::asin: return loop_of<T, 1>([](V x) { return asin(x); });
    case Operation::acos: return loop_of<T, 1>([](V x) { return acos(x); });
    case Operation::atan: return loop_of<T, 1>([](V x) { return atan(x); });
    case Operation::sinh: return loop_of<T, 1>([](V x) { return sinh(x); });
    case Operation::cosh: return loop_of<T, 1>([](V x) { return cosh(x); });
    case Operation::tanh: return loop_of<T, 1>([](V x) { return tanh(x); });
    case Operation::erf: return loop_of<T, 1>([](V x) { return erf(x); });
    case Operation::erfc: return loop_of<T, 1>([](V x) { return erfc(x); });
    case Operation::floor: return loop_of<T, 1>([](V x) { return floor(x); });
    case Operation::ceil: return loop_of<T, 1>([](V x) { return ceil(x); });
    case Operation::round: return loop_of<T, 1>([](V x) { return round(x); });
    case Operation::sigmoid: return loop_of<T, 1>([](V x) { return sigmoid(x); });
    case Operation::decay: return loop_of<T, 1>([](V x) { return decay(x); });
    case Operation::bell: return loop_of<T, 1>([](V x) { return bell(x); });
    case Operation::normal_cdf: return loop_of<T, 1>([](V x) { return normal_cdf(x); });
    case Operation::log_gamma: return loop_of<T, 2>([](V x, V order) { return log_gamma_derivative(static_cast<int>(order.values[0]), x); });
      // clang-format on
  }
  __builtin_unreachable();
}

template <class From, class To>
void convert_row(Size count, std::byte* const* rows) {
  auto* out = reinterpret_cast<To*>(rows[0]);
  const auto* in = reinterpret_cast<const From*>(rows[1]);
  for (Size i = 0; i < count; ++i) {
    if constexpr (std::floating_point<To>) {
      out[i] = static_cast<To>(in[i]);
    } else {
      constexpr To truth = sizeof(To) == 1 ? 1 : -1;
      out[i] = in[i] != 0 ? truth : 0;
    }
  }
}

/// Calls `body` with an integer as wide as a boolean or a mask of `dtype`.
RowKernel with_truth(DType dtype, const auto& body) {
  return dtype == DType::boolean ? body(std::uint8_t{})
         : dtype == DType::f32   ? body(std::int32_t{})
                                 : body(std::int64_t{});
}

}  // namespace

RowKernel row_kernel(Operation operation, DType dtype) {
  return with_float(dtype, [&]<class T>(T) { return row_kernel_in<T>(operation); });
}

RowKernel conversion_kernel(const Value& from, const Value& to) {
  if (!from.is_mask && !to.is_mask)
    return to.dtype == DType::f32 ? convert_row<double, float> : convert_row<float, double>;
  return with_truth(from.dtype, [&]<class From>(From) {
    return with_truth(to.dtype, []<class To>(To) -> RowKernel { return convert_row<From, To>; });
  });
}

RowKernel combining_kernel(Reducer reducer, DType dtype) {
  return with_float(dtype, [&]<class T>(T) {
    using V = Lanes<T>;
    return reducer == Reducer::sum       ? loop_of<T, 2, 0>([](V a, V b) { return a + b; })
           : reducer == Reducer::maximum ? loop_of<T, 2, 0>([](V a, V b) { return maximum(a, b); })
                                         : loop_of<T, 2, 0>([](V a, V b) { return minimum(a, b); });
  });
}

void carry_row(Size count, std::byte* const* rows) {
  auto* carried = reinterpret_cast<double*>(rows[0]);
  auto* sums = reinterpret_cast<float*>(rows[1]);
  for (Size i = 0; i < count; ++i) carried[i] += std::exchange(sums[i], 0);
}

Size register_bytes_with_fma() { return has_fma ? registers.bytes : 0; }

}  // namespace spool::kernels::fused
