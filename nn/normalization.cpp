#include <mutex>

#include <spool/autograd/ops.hpp>
#include <spool/autograd/parameters/cell_access.hpp>
#include <spool/autograd/tracking.hpp>
#include <spool/nn/detail/layer_checks.hpp>
#include <spool/nn/normalization.hpp>

namespace spool::nn {

using detail::checked_width;
using detail::fail;

namespace {

/// Throws unless `x` is `[batch, channels, ...]`, after inferring the channels of `fields`.
void require_channels(std::string_view layer, const Tensor& x, bool rank_fits,
                      const Parameter& weight, const auto&... fields) {
  if (!rank_fits || (!weight.pending() && x.size(1) != weight.size(0))) {
    fail(
        "{}: the input is {}, but the layer wants {} channels on axis 1, as in [batch, channels{}]",
        layer, x.shape(), detail::describe_sizes(weight.shape()),
        layer == "BatchNorm3d"   ? ", depth, height, width"
        : layer == "BatchNorm2d" ? ", height, width"
                                 : ", length");
  }
  infer_shape(weight, {x.size(1)});
  (infer_shape(fields, {x.size(1)}), ...);
}

Buffer running_average(Size channels, const Initializer& first, DType dtype) {
  Buffer average({channels}, first, detail::widened(dtype));
  detail::cell_of(average)->is_running_average = true;
  return average;
}

/// Threads that share a layer take turns to move its statistics, so that no step is lost.
std::mutex& turn_for(const Buffer& statistic) {
  constinit static std::array<std::mutex, 61> turns;
  return turns[std::hash<std::shared_ptr<detail::Cell>>()(detail::cell_of(statistic)) %
               turns.size()];
}

constexpr std::string_view batch_norm_name(int dimensions) {
  return dimensions == 1 ? "BatchNorm1d" : dimensions == 2 ? "BatchNorm2d" : "BatchNorm3d";
}

}  // namespace

LayerNorm1D::LayerNorm1D(Size width, const NormOptions& options, Location location) {
  const detail::Constructing constructing(*this, location);
  gamma =
      Parameter({checked_width("LayerNorm1D", "width", width)}, options.weight_init, options.dtype);
  beta = Parameter({width}, options.bias_init, options.dtype);
  epsilon = detail::checked_epsilon("LayerNorm1D", options.epsilon);
}

Tensor LayerNorm1D::operator()(const Tensor& x) const {
  const auto running = detail::entering(*this, gamma);
  detail::require_width("LayerNorm1D", x, gamma.size(0));
  infer_shape(gamma, {x.size(-1)});
  infer_shape(beta, {x.size(-1)});
  return normalize(x, epsilon) * gamma + beta;
}

RMSNorm::RMSNorm(Size width, const RMSNormOptions& options, Location location) {
  const detail::Constructing constructing(*this, location);
  weight =
      Parameter({checked_width("RMSNorm", "width", width)}, options.weight_init, options.dtype);
  epsilon = options.epsilon;
}

Tensor RMSNorm::operator()(const Tensor& x) const {
  const auto running = detail::entering(*this, weight);
  detail::require_width("RMSNorm", x, weight.size(0));
  infer_shape(weight, {x.size(-1)});
  return rms_norm(x, weight.shape(), weight, epsilon);
}

GroupNorm::GroupNorm(Size group_count, Size channels, const NormOptions& options,
                     Location location) {
  const detail::Constructing constructing(*this, location);
  weight = Parameter({checked_width("GroupNorm", "channels", channels)}, options.weight_init,
                     options.dtype);
  bias = Parameter({channels}, options.bias_init, options.dtype);
  groups = detail::checked_count("GroupNorm", "groups", group_count);
  epsilon = detail::checked_epsilon("GroupNorm", options.epsilon);
  if (!weight.pending() && channels % groups != 0)
    fail("GroupNorm: {} channels do not divide into {} groups", channels, groups);
}

Tensor GroupNorm::operator()(const Tensor& x) const {
  const auto running = detail::entering(*this, weight);
  require_channels("GroupNorm", x, x.rank() >= 2, weight, bias);
  return group_norm(x, groups, weight, bias, epsilon);
}

template <int Dimensions>
BatchNorm<Dimensions>::BatchNorm(Size channels, const BatchNormOptions& options,
                                 Location location) {
  const detail::Constructing constructing(*this, location);
  weight = Parameter({checked_width(batch_norm_name(Dimensions), "channels", channels)},
                     options.weight_init, options.dtype);
  bias = Parameter({channels}, options.bias_init, options.dtype);
  running_mean = running_average(channels, init::zeros, options.dtype);
  running_var = running_average(channels, init::ones, options.dtype);
  num_batches_tracked = Buffer(tensor(0));
  epsilon = detail::checked_epsilon(batch_norm_name(Dimensions), options.epsilon);
  momentum = detail::checked_probability(batch_norm_name(Dimensions), "momentum", options.momentum);
}

template <int Dimensions>
Tensor BatchNorm<Dimensions>::operator()(const Tensor& x) const {
  const auto running = detail::entering(*this, weight);
  constexpr std::string_view name = batch_norm_name(Dimensions);
  require_channels(name, x, x.rank() == Dimensions + 2 || (Dimensions == 1 && x.rank() == 2),
                   weight, bias, running_mean, running_var);
  if (!mode.training())
    return batch_norm(x, running_mean, running_var, weight, bias, epsilon).output;

  const Size count = x.numel() / x.size(1);
  if (count < 2)
    fail("{}: training needs more than one value in each channel, but the input is {}", name,
         x.shape());
  const auto [y, center, variance] = batch_norm(x, {}, {}, weight, bias, epsilon);
  const NoGrad no_grad;
  const std::scoped_lock turn(turn_for(running_mean));
  running_mean.assign((1 - momentum) * running_mean + momentum * center);
  running_var.assign((1 - momentum) * running_var + momentum * variance * count / (count - 1));
  num_batches_tracked.assign(num_batches_tracked + 1);
  return y;
}

template struct BatchNorm<1>;
template struct BatchNorm<2>;
template struct BatchNorm<3>;

}  // namespace spool::nn
