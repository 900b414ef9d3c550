#pragma once

#include <map>

#include <spool/autograd/tracking.hpp>
#include <spool/nn/module.hpp>
#include <spool/nn/sequential.hpp>

namespace spool::detail {

/// For each weight's path, the functions that it goes through in turn.
using WeightFunctions = std::map<std::string, std::vector<nn::Layer>>;

/// The values of `named_parameters(layer)`, each after its functions.
std::vector<Tensor> weights_after(nn::ModuleRef layer, const WeightFunctions& functions);
/// One of those. Throws if there is no such path.
Tensor weight_after(nn::ModuleRef layer, const WeightFunctions& functions, const std::string& path);
void require_weight(nn::ModuleRef layer, const std::string& path);
void assign_weights(nn::ModuleRef layer, const std::vector<Tensor>& values);

nn::Layer make_weight_norm(const Tensor& weight, Size axis);
nn::Layer make_spectral_norm(const Tensor& weight, Size axis);
nn::Layer make_mask(const Tensor& weight, const Tensor& mask);

}  // namespace spool::detail

/// Layers whose weights are functions of what is trained.
namespace spool::nn {

/// A module, each call of which first puts some of its Parameters through functions. Its fields
/// keep their paths, and those of the functions are under `parametrizations`.
template <class Inner>
struct Parametrized {
  /// Applies the layer.
  template <class... Arguments>
    requires std::invocable<const Inner&, const Arguments&...>
  auto operator()(const Arguments&... arguments) const {
    return applied()(arguments...);
  }

  /// A copy of the layer that runs on the functions' present results, through which gradients flow.
  /// Use it for other methods than `operator()`, or to call a cell many times in one step.
  Inner applied() const { return with_parameters(layer, detail::weights_after(layer, functions)); }

  /// A plain layer of its own, which has those results for its weights.
  Inner baked() const {
    const NoGrad no_grad;
    Inner copy = clone(layer);
    detail::assign_weights(copy, detail::weights_after(layer, functions));
    return copy;
  }

  /// Shows its fields to a visitor.
  void visit(Visitor& visitor) const {
    visitor({}, layer);
    visitor("parametrizations", functions);
  }

  /// Its Parameters hold what the functions are given.
  Inner layer;
  /// By the paths of their weights.
  detail::WeightFunctions functions = {};
};

}  // namespace spool::nn

namespace spool::detail {

template <class Inner>
nn::Parametrized<Inner> as_parametrized(nn::Parametrized<Inner> already) {
  return already;
}

template <nn::Module Inner>
nn::Parametrized<Inner> as_parametrized(Inner layer) {
  return {std::move(layer)};
}

/// Adds `make(weight)`, for the weight as the earlier functions leave it.
auto with_weight_function(const nn::Module auto& layer, const std::string& path, const auto& make) {
  auto result = as_parametrized(layer);
  nn::Layer function = make(weight_after(result.layer, result.functions, path));
  result.functions[path].push_back(std::move(function));
  return result;
}

}  // namespace spool::detail

namespace spool::nn {

/// `layer`, such that it uses `function(weight)` in place of the Parameter at `path`, such as
/// `"weight"` or `"blocks.0.gate.weight"`. The function keeps the shape, and may be a module with
/// Parameters and Buffers of its own. To add another, pass the result in again.
template <Module Inner>
[[nodiscard]] auto parametrize(const Inner& layer, const std::string& path, Layer function) {
  auto result = detail::as_parametrized(layer);
  detail::require_weight(result.layer, path);
  result.functions[path].push_back(std::move(function));
  return result;
}

/// The weight times `mask`, which broadcasts to it, and is saved as a Buffer.
template <Module Inner>
[[nodiscard]] auto mask_weight(const Inner& layer, const std::string& path, const Tensor& mask) {
  return detail::with_weight_function(
      layer, path, [&](const Tensor& weight) { return detail::make_mask(weight, mask); });
}

/// Each slice of the weight along `axis` keeps its direction, and takes its length from a new
/// Parameter, `magnitude`. At first that changes nothing.
template <Module Inner>
[[nodiscard]] auto weight_norm(const Inner& layer, const std::string& path = "weight",
                               Size axis = 0) {
  return detail::with_weight_function(
      layer, path, [&](const Tensor& weight) { return detail::make_weight_norm(weight, axis); });
}

/// The weight over its largest singular value, as a matrix whose rows are along `axis`. While it
/// trains, each call improves its estimate of that by one step of power iteration.
template <Module Inner>
[[nodiscard]] auto spectral_norm(const Inner& layer, const std::string& path = "weight",
                                 Size axis = 0) {
  return detail::with_weight_function(
      layer, path, [&](const Tensor& weight) { return detail::make_spectral_norm(weight, axis); });
}

}  // namespace spool::nn
