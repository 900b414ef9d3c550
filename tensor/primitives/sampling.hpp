#pragma once

#include <spool/tensor/primitives/routing.hpp>

/// Random tensors. Each moves its generator on, and under `vmap` draws for each example.
namespace spool::detail::primitives {

/// What to do to each number drawn: multiply it, and then add.
struct ScaleAndShift {
  double scale = 1;
  double shift = 0;
};

/// These two draw on the default device. On the CPU they take no more memory than their results.
Tensor draw_uniform(const Shape& shape, DType dtype, Generator& generator,
                    ScaleAndShift stretch = {});
Tensor draw_normal(const Shape& shape, DType dtype, Generator& generator,
                   ScaleAndShift stretch = {});

Tensor draw(Device device, const Shape& shape, DType dtype, decltype(Draw::law) law,
            Generator& generator);

}  // namespace spool::detail::primitives
