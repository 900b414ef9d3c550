#pragma once

#include <spool/spool.hpp>

namespace pretrained {

using namespace spool;

/// A linear layer that can learn a change of low rank, `W x + B A x`: Hu et al., "LoRA", 2021.
struct Projection {
  Projection(Size in, Size out, bool bias = true) : base(in, out, {.bias = bias}) {}

  /// `B` starts at zero, so at first nothing changes.
  void adapt(Size rank) {
    lora_a = Parameter({rank, base.weight.size(1)}, nn::init::fan_in_uniform);
    lora_b = Parameter({base.weight.size(0), rank}, nn::init::zeros);
  }

  Tensor operator()(const Tensor& x) const {
    return lora_a.defined() ? base(x) + linear(linear(x, lora_a), lora_b) : base(x);
  }

  /// The weight and bias keep the paths that they have in a plain `nn::Linear`.
  void visit(nn::Visitor& visitor) const {
    visitor({}, base);
    visitor("lora_a", lora_a);
    visitor("lora_b", lora_b);
  }

  nn::Linear base;
  Parameter lora_a, lora_b;
};

}  // namespace pretrained
