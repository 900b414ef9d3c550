// The defaults of the core primitives, which leave the work to the CPU.

#include <spool/tensor/primitives/derived.hpp>
#include <spool/tensor/primitives/primitives.hpp>

namespace spool::detail {
namespace {

/// `x` with every tensor in it moved, unless it is a target to write to.
template <class T>
decltype(auto) moved_all(T&& x, Device device) {
  if constexpr (std::same_as<T, const Tensor&>) {
    return moved(x, device);
  } else if constexpr (std::convertible_to<T, std::span<const Tensor>>) {
    std::vector<Tensor> all;
    for (const Tensor& each : x) all.push_back(moved(each, device));
    return all;
  } else {
    return std::forward<T>(x);
  }
}

}  // namespace

constinit thread_local double* device_seconds = nullptr;

Tensor Backend::upload(const Tensor& x) {
  ++uploads_;
  return primitives::within_memory(*this, [&] { return copy_in(kernels::packed(x)); });
}

Tensor Backend::download(const Tensor& x) {
  ++downloads_;
  return primitives::within_memory(*this, [&] { return copy_out(x); });
}

template <class Kernel, class... Arguments>
auto Backend::on_cpu(Kernel kernel, Arguments&&... arguments) {
  ++host_fallbacks_;
  const auto run = [&] { return kernel(moved_all(arguments, Device::cpu())...); };
  if constexpr (std::is_void_v<decltype(run())>) {
    run();
  } else if constexpr (std::same_as<decltype(run()), Tensor>) {
    return upload(run());
  } else {
    auto results = run();
    for (Tensor& result : results) result = upload(result);
    return results;
  }
}

Tensor Backend::filled(const Shape& shape, Scalar value, DType dtype) {
  return on_cpu(kernels::filled, shape, value, dtype);
}

Tensor Backend::drawn(const Draw& draw) { return on_cpu(kernels::drawn, draw); }

Tensor Backend::cast(const Tensor& x, DType dtype) { return on_cpu(kernels::cast, x, dtype); }

Tensor Backend::reshaped(const Tensor& x, const Shape& shape) {
  return on_cpu(kernels::reshaped, x, shape);
}

Tensor Backend::expanded(const Tensor& x, const Shape& shape) {
  return on_cpu(kernels::expanded, x, shape);
}

Tensor Backend::permuted(const Tensor& x, const Axes& order) {
  return on_cpu(kernels::permuted, x, order);
}

Tensor Backend::sliced(const Tensor& x, const Range& range) {
  return on_cpu(kernels::sliced, x, range);
}

Tensor Backend::joined(std::span<const Tensor> parts, Size axis, const Shape& shape) {
  return on_cpu(kernels::joined, parts, axis, shape);
}

void Backend::require_all(const Tensor& holds, const std::string& complaint) {
  primitives::require_all(copy_out(holds), complaint);
}

void Backend::check_range(std::string_view op, std::string_view what, const Tensor& indices,
                          Size size) {
  on_cpu(kernels::check_range, op, what, indices, size);
}

Tensor Backend::take(const Tensor& x, Size axis, const Tensor& indices) {
  return on_cpu(kernels::take, x, axis, indices);
}

template <class Kernel, class... Arguments>
void Backend::write_on_cpu(Kernel kernel, Tensor& target, const Arguments&... arguments) {
  Tensor result = download(target);
  on_cpu(kernel, result, arguments...);
  target = upload(result);
}

void Backend::map_into(std::span<Tensor* const> targets, std::span<const Term> terms,
                       TensorList inputs) {
  std::vector<Tensor> results = map(terms, inputs, targets[0]->dtype());
  for (std::size_t k = 0; k < targets.size(); ++k) *targets[k] = std::move(results[k]);
}

std::vector<Tensor> Backend::reduce_terms(Reducer reducer, std::span<const Term> terms,
                                          TensorList inputs, const Shape& shape, AxisSet axes,
                                          DType dtype) {
  std::vector<Tensor> results = map(terms, inputs, dtype);
  for (Tensor& x : results) x = reduce(reducer, expanded(x, shape), axes, collapsed(shape, axes));
  return results;
}

void Backend::write_region(Tensor& target, const Region& region, const Tensor& source) {
  write_on_cpu(kernels::write_region, target, region, source);
}

void Backend::add_at(Tensor& target, Size axis, const Tensor& indices, const Tensor& source) {
  write_on_cpu(kernels::add_at, target, axis, indices, source);
}

void Backend::put_rows(Tensor& target, const Tensor& indices, const Tensor& source) {
  write_on_cpu(kernels::put_rows, target, indices, source);
}

void Backend::raise_rows(Tensor& target, const Tensor& indices, const Tensor& source) {
  write_on_cpu(kernels::raise_rows, target, indices, source);
}

Tensor Backend::repeated_positions(const Tensor& counts) {
  return on_cpu(kernels::repeated_positions, counts);
}

Tensor Backend::reduce(Reducer reducer, const Tensor& x, AxisSet axes, const Shape& shape) {
  return on_cpu(kernels::reduce, reducer, x, axes, shape);
}

Tensor Backend::running_sums(const Tensor& x, Size axis) {
  return on_cpu(kernels::running_sums, x, axis);
}

Tensor Backend::sorted_positions(const Tensor& x, Size axis, Order order, Ranks ranks) {
  return on_cpu(kernels::sorted_positions, x, axis, order, ranks);
}

Tensor Backend::batched_product(const Tensor& a, const Tensor& b, const Shape& batch) {
  return on_cpu(kernels::batched_product, a, b, batch);
}

std::array<Tensor, 2> Backend::fourier_rows(const Tensor& real, const Tensor& imag) {
  return on_cpu(kernels::fourier_rows, real, imag);
}

Tensor Backend::lu_solve(std::string_view op, const Tensor& a, const Tensor& b) {
  return on_cpu(kernels::lu_solve, op, a, b);
}

Tensor Backend::triangular_solve(const Tensor& a, const Tensor& b, bool upper, bool unit_diagonal) {
  return on_cpu(kernels::triangular_solve, a, b, upper, unit_diagonal);
}

std::array<Tensor, 2> Backend::log_determinant(const Tensor& a) {
  return on_cpu(kernels::log_determinant, a);
}

Tensor Backend::cholesky_factor(const Tensor& a) { return on_cpu(kernels::cholesky_factor, a); }

std::array<Tensor, 2> Backend::qr_factors(const Tensor& a) {
  return on_cpu(kernels::qr_factors, a);
}

std::array<Tensor, 2> Backend::lu_factors(const Tensor& a) {
  return on_cpu(kernels::lu_factors, a);
}

std::array<Tensor, 4> Backend::general_eigen(const Tensor& a, bool vectors) {
  return on_cpu(kernels::general_eigen, a, vectors);
}

std::array<Tensor, 2> Backend::symmetric_eigen(const Tensor& a, bool vectors) {
  return on_cpu(kernels::symmetric_eigen, a, vectors);
}

std::array<Tensor, 3> Backend::singular_factors(const Tensor& a, bool vectors) {
  return on_cpu(kernels::singular_factors, a, vectors);
}

Tensor Backend::draw_bernoulli(const Tensor& probabilities, Generator& generator) {
  return on_cpu(kernels::draw_bernoulli, probabilities, generator);
}

Tensor Backend::draw_classes(const Tensor& weights, Size count, bool replacement,
                             Generator& generator) {
  return on_cpu(kernels::draw_classes, weights, count, replacement, generator);
}

}  // namespace spool::detail
