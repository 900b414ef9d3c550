#pragma once

#include <spool/nn/visitor.hpp>
#include <spool/tensor/detail/function_ref.hpp>

/// Widths that the first input decides.
namespace spool {
namespace detail {
void initialize_by(nn::ModuleRef model, FunctionRef<void()> forward, const Tensor& target);
}

namespace nn {

/// Fixes a model's `infer` widths by one forward pass, which leaves its Buffers as they were. Given
/// `y`, it also fixes the one unknown output width: y's last axis, or `max + 1` for integer labels.
/// If the pass throws, no width is fixed.
template <Module Model, class Input>
void initialize(const Model& model, const Input& x, const Tensor& y = {}) {
  detail::initialize_by(model, [&] { static_cast<void>(model(x)); }, y);
}

/// For a layer's `operator()`. If the Parameter or Buffer still has `infer` sizes, this takes them
/// from `shape` and draws its value. An `infer` in `shape` stands for the model's output width.
void infer_shape(const detail::CellHandle& field, const Shape& shape);

}  // namespace nn
}  // namespace spool
