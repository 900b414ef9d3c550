#pragma once

#include <spool/autograd/backward.hpp>
#include <spool/nn/visitor.hpp>

/// What can be done with any module. Copies of a module share its cells, so a change shows in all.
namespace spool {
namespace detail {
void unshare_cells(nn::ModuleRef original, nn::ModuleRef copy);
void substitute_parameters(nn::ModuleRef original, nn::ModuleRef copy, TensorList values);
std::vector<Tensor> stacked_parameters(const std::vector<nn::ModuleRef>& models);
void convert_cells(nn::ModuleRef model, DType dtype);
void move_cells(nn::ModuleRef model, Device device);
}  // namespace detail

namespace nn {

/// The present, tracked values of `named_parameters`.
std::vector<Tensor> parameter_values(ModuleRef model);

/// Each parameter of some models of one form, stacked along a first axis and tracked. Under `vmap`,
/// `with_parameters` then runs them all as one. So their Buffers and Modes must be equal.
template <class Models>
std::vector<Tensor> stack_parameters(const Models& models) {
  return detail::stacked_parameters({std::begin(models), std::end(models)});
}

/// A deep copy, with the same values and the same ties.
template <detail::Field Model>
[[nodiscard]] Model clone(const Model& model) {
  Model copy = model;
  detail::unshare_cells(model, copy);
  return copy;
}

/// A copy that runs on `values`, in the order of `named_parameters`, so that gradients flow through
/// them to wherever they came from. It shares its Buffers and Modes with `model`.
template <detail::Field Model>
[[nodiscard]] Model with_parameters(const Model& model, TensorList values) {
  Model copy = model;
  detail::substitute_parameters(model, copy, values);
  return copy;
}

/// Converts the float Parameters and Buffers in place, and returns the model. For one of them
/// alone, `to` is the op, which changes nothing. A value beyond the new range is an error, and a
/// BatchNorm's statistics never get narrower than f32.
template <detail::Field Model>
  requires(!std::derived_from<Model, detail::CellHandle>)
Model to(const Model& model, DType dtype) {
  detail::convert_cells(model, dtype);
  return model;
}

/// Moves the Parameters and Buffers likewise. An optimizer's state follows at its next step.
template <detail::Field Model>
  requires(!std::derived_from<Model, detail::CellHandle>)
Model to(const Model& model, Device device) {
  detail::move_cells(model, device);
  return model;
}

/// Makes `b` share the cells of `a`: two Parameters, or two modules of the same form.
void tie(ModuleRef a, ModuleRef b);

/// Draws every Parameter and Buffer anew.
void reset_parameters(ModuleRef model);
/// Sets every Mode, which dropout and batch normalisation follow.
void set_training(ModuleRef model, bool training);
/// A frozen Parameter is untracked, and optimizers pass over it.
void freeze(ModuleRef model);
/// Makes the Parameters trainable again.
void unfreeze(ModuleRef model);

/// Gives `target` the values of `source`'s Parameters and Buffers. They must have the same paths.
void copy_state(ModuleRef target, ModuleRef source);
/// A moving average: `target += weight * (source - target)`. Integer Buffers are copied.
void blend(ModuleRef target, ModuleRef source, double weight);

/// A table of the Parameters and Buffers, with totals.
std::string summary(ModuleRef model);

}  // namespace nn

/// The gradients of this model's parameters alone. Branches that reach none of them are skipped.
Gradients backward(const Tensor& loss, nn::ModuleRef model, const BackwardOptions& options = {});

}  // namespace spool
