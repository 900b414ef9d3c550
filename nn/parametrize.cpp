#include <fmt/ranges.h>

#include <spool/autograd/ops.hpp>
#include <spool/autograd/ops/detail/arguments.hpp>
#include <spool/nn/detail/fields.hpp>
#include <spool/nn/parametrize.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/random.hpp>

namespace spool::detail {
namespace {

/// The position in `parameters` of the one at `path`, which may be any path of a tied one.
std::size_t position_of_weight(nn::ModuleRef layer, std::span<const NamedParameter> parameters,
                               const std::string& path) {
  auto found = std::ranges::find(parameters, path, &NamedParameter::path);
  if (found == parameters.end()) {
    const std::vector<NamedCell> cells = state_cells(layer);
    if (const auto tied = std::ranges::find(cells, path, &NamedCell::path); tied != cells.end()) {
      found = std::ranges::find(parameters, tied->cell, [](const NamedParameter& named) {
        return cell_of(named.parameter);
      });
    }
  }
  if (found != parameters.end()) return found - parameters.begin();
  std::vector<std::string_view> paths;
  for (const NamedParameter& named : parameters.first(std::min<std::size_t>(parameters.size(), 8)))
    paths.push_back(named.path);
  fail("parametrize: the module has no Parameter \"{}\"; it has {}{}", path, fmt::join(paths, ", "),
       parameters.size() > paths.size() ? " and more, which nn::summary lists" : "");
}

Tensor through(const std::string& path, const std::vector<nn::Layer>& functions, Tensor weight) {
  for (const nn::Layer& function : functions) {
    const Tensor given = std::exchange(weight, function(weight));
    if (weight.shape() != given.shape())
      fail("parametrize: the function of {} gave {} for {}", path, weight.shape(), given.shape());
  }
  return weight;
}

/// A matrix with a row for each position on `axis`.
Tensor rows_along(const Tensor& weight, Size axis) {
  return flatten(unsqueeze(transpose(weight, 0, axis), -1), 1);
}

/// A vector of zeros has no direction, and stays as it is.
Tensor nonzero_length(const Tensor& length) { return where(length == 0, 1, length); }

struct WeightMask {
  Tensor operator()(const Tensor& weight) const { return weight * mask; }

  nn::Buffer mask;
  SPOOL_FIELDS(mask)
};

struct WeightNorm {
  static Tensor lengths(const Tensor& weight, Size axis) {
    return reshape(vector_norm(rows_along(weight, axis), 2, 1),
                   resized(std::vector<Size>(weight.rank(), 1), axis, weight.size(axis)));
  }

  Tensor operator()(const Tensor& weight) const {
    return weight * (magnitude / nonzero_length(lengths(weight, axis)));
  }

  Parameter magnitude;
  Size axis;
  SPOOL_FIELDS(magnitude)
};

struct SpectralNorm {
  /// One step of power iteration: the estimate of the largest singular value, and the next vector.
  static std::pair<Tensor, Tensor> improved(const Tensor& matrix, const Tensor& v) {
    const Tensor u = matmul(matrix, v), next = matmul(u / nonzero_length(vector_norm(u)), matrix);
    const Tensor value = vector_norm(next);
    return {nonzero_length(value), where(value > 0, next / nonzero_length(value), v)};
  }

  // The gradient goes through that step too, so it is exact however far the estimate has come.
  Tensor operator()(const Tensor& weight) const {
    const auto [largest, next] = improved(rows_along(weight, axis), direction);
    if (mode.training()) direction.assign(next);
    return weight / largest;
  }

  nn::Buffer direction;
  Size axis;
  nn::Mode mode = {};
  SPOOL_FIELDS(direction, mode)
};

Size weight_axis(std::string_view op, const Tensor& weight, Size axis) {
  require_rank(op, weight, 1);
  return checked_axis(op, axis, weight);
}

}  // namespace

Tensors weights_after(nn::ModuleRef layer, const WeightFunctions& functions) {
  const auto parameters = nn::named_parameters(layer);
  Tensors values;
  for (const NamedParameter& named : parameters) values.push_back(named.parameter);
  for (const auto& [path, own] : functions) {
    Tensor& value = values[position_of_weight(layer, parameters, path)];
    value = through(path, own, value);
  }
  return values;
}

Tensor weight_after(nn::ModuleRef layer, const WeightFunctions& functions,
                    const std::string& path) {
  const NoGrad no_grad;
  const auto parameters = nn::named_parameters(layer);
  const Tensor weight = parameters[position_of_weight(layer, parameters, path)].parameter;
  return value_of(functions.contains(path) ? through(path, functions.at(path), weight) : weight);
}

void require_weight(nn::ModuleRef layer, const std::string& path) {
  position_of_weight(layer, nn::named_parameters(layer), path);
}

void assign_weights(nn::ModuleRef layer, const Tensors& values) {
  for (std::size_t k = 0; const NamedParameter& named : nn::named_parameters(layer))
    named.parameter.assign(values[k++]);
}

nn::Layer make_mask(const Tensor& weight, const Tensor& mask) {
  if (!broadcasts_to(mask.shape(), weight.shape()))
    fail("mask_weight: the mask {} does not broadcast to the weight {}", mask.shape(),
         weight.shape());
  return WeightMask{
      nn::Buffer(to(is_floating(mask.dtype()) ? to(mask, weight.dtype()) : mask, weight.device()))};
}

nn::Layer make_weight_norm(const Tensor& weight, Size axis) {
  axis = weight_axis("weight_norm", weight, axis);
  if (weight.numel() > 0 && !primitives::holds_anywhere(weight != 0))
    fail("weight_norm: the weight is all zeros, which have no direction, so it could never learn");
  return WeightNorm{Parameter(WeightNorm::lengths(weight, axis)), axis};
}

nn::Layer make_spectral_norm(const Tensor& weight, Size axis) {
  axis = weight_axis("spectral_norm", weight, axis);
  const Tensor matrix = rows_along(as_computed(weight), axis);
  Tensor v = randn_like(DeviceOf(matrix).zeros({matrix.size(1)}, matrix.dtype()));
  for (int step = 0; step < 50; ++step) v = SpectralNorm::improved(matrix, v).second;
  return SpectralNorm{nn::Buffer(v), axis};
}

}  // namespace spool::detail
