#pragma once

#include <spool/autograd/parameter.hpp>
#include <spool/tensor/create.hpp>

namespace spool::nn {

/// While it lives, this thread's new Parameters draw no values, and take no memory. That is for a
/// model that will be loaded; reading one before then is an error. Buffers start as usual.
class SkipInitializers {
 public:
  SkipInitializers();
  SkipInitializers(const SkipInitializers&) = delete;
  SkipInitializers& operator=(const SkipInitializers&) = delete;
  ~SkipInitializers();

 private:
  detail::Override<bool> override_;
};

}  // namespace spool::nn

/// Initializers. A weight is `[out, in, kernel...]`, and its fans count the kernel.
namespace spool::nn::init {

/// Fills with 1.
using spool::ones;
/// Fills with 0.
using spool::zeros;

/// Makes an initializer that fills with `value`.
Initializer constant(double value);
/// Makes one that is uniform in [low, high): `{.weight_init = init::uniform(-0.1, 0.1)}`.
Initializer uniform(double low, double high);
/// Makes one that draws from a normal distribution.
Initializer normal(double mean = 0, double deviation = 1);

/// Uniform in ±1/sqrt(in), as PyTorch's linear and convolution layers start.
Tensor fan_in_uniform(const Shape& shape, DType dtype = default_dtype());
/// Uniform in ±sqrt(6 / (in + out)).
Tensor xavier_uniform(const Shape& shape, DType dtype = default_dtype());
/// Normal, with a deviation of sqrt(2 / in).
Tensor he_normal(const Shape& shape, DType dtype = default_dtype());
/// Orthonormal rows, or columns if there are fewer of those.
Tensor orthogonal(const Shape& shape, DType dtype = default_dtype());

}  // namespace spool::nn::init
