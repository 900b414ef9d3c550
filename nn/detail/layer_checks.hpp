#pragma once

#include <spool/autograd/ops/detail/arguments.hpp>
#include <spool/nn/detail/fields.hpp>
#include <spool/nn/infer.hpp>
#include <spool/nn/init.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/detail/rewording.hpp>
#include <spool/tensor/detail/running_layer.hpp>

/// What the built-in layers' constructors and calls have in common.
namespace spool::detail {

/// Starts the call of a layer, any of whose fields knows where it was made.
[[nodiscard]] RunningLayer entering(const auto& layer, const CellHandle& field) {
  return {layer, CellAccess::layer_location(field)};
}

/// Returns `size`, which must be positive or `nn::infer`.
inline Size checked_width(std::string_view layer, std::string_view name, Size size) {
  if ((size <= 0 && !is_unknown(size)) || size > Size{1} << 40)
    fail("{}: {} is {}; it must be positive, and at most 2^40", layer, name, size);
  return size;
}

/// Returns `size`, which must be positive.
inline Size checked_count(std::string_view layer, std::string_view name, Size size) {
  if (is_unknown(size)) fail("{}: {} cannot be inferred", layer, name);
  return checked_width(layer, name, size);
}

inline double checked_probability(std::string_view layer, std::string_view name, double p) {
  if (!(p >= 0 && p <= 1)) fail("{}: {} is {}, outside [0, 1]", layer, name, p);
  return p;
}

inline double checked_epsilon(std::string_view layer, double epsilon) {
  check_epsilon(layer, epsilon);
  return epsilon;
}

/// Throws unless `x` is `[..., width]`; any width will do if that is still unknown.
inline void require_width(std::string_view layer, const Tensor& x, Size width) {
  if (x.rank() > 0 && (x.size(-1) == width || is_unknown(width))) return;
  fail("{}: the input is {}, but the layer wants [..., {}", layer, x.shape(),
       describe_sizes({width}).substr(1));
}

/// A bias that starts from `given` or, if that is empty, uniform in ±1/sqrt(the weight's fan-in).
inline Parameter bias_for(const Parameter& weight, Size size, const Initializer& given) {
  if (given) return {{size}, given, weight.dtype()};
  Parameter bias({unknown_size}, nn::init::uniform(-1, 1), weight.dtype());
  Cell& cell = *cell_of(bias);
  cell.origin.scaled_like = cell_of(weight);
  cell.make_pending({size});
  if (!weight.pending()) cell.start();
  return bias;
}

}  // namespace spool::detail
