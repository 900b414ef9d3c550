#pragma once

#include <functional>

#include <spool/tensor/tensor.hpp>

/// For ops with a joint backward function.
namespace spool {

/// Tells a joint backward function what it may skip.
struct Needs {
  /// The inputs whose gradients are wanted. The others may be left undefined.
  std::vector<bool> inputs;
  /// The outputs that a gradient reached. The `dys` of the others are zeros.
  std::vector<bool> outputs;
};

namespace detail {

using Tensors = std::vector<Tensor>;
using JointBackward =
    std::function<Tensors(const Tensors& dys, const Tensors& ys, const Needs& needs)>;
using JointTangent = std::function<Tensors(const Tensors& dxs, const Tensors& ys)>;

}  // namespace detail
}  // namespace spool
