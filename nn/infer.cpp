#include <algorithm>

#include <spool/autograd/ops/reductions.hpp>
#include <spool/autograd/parameters/rerun.hpp>
#include <spool/nn/detail/fields.hpp>
#include <spool/nn/infer.hpp>
#include <spool/tensor/detail/fail.hpp>

namespace spool {

using detail::describe_sizes;
using detail::fail;
using detail::is_unknown;

namespace {

struct Inference {
  std::optional<Size> output_width;
  bool output_is_taken = false;
  /// The cells that it has fixed, and their shapes before that.
  std::vector<std::pair<std::shared_ptr<detail::Cell>, Shape>> fixed = {};
};

constinit thread_local Inference* inference = nullptr;

std::optional<Size> width_of(const Tensor& target) {
  if (!target.defined()) return std::nullopt;
  if (target.numel() == 0) fail("initialize: the target {} has no elements", target.shape());
  if (!is_floating(target.dtype())) return amax(target).to_vector<Size>()[0] + 1;
  if (target.rank() == 0) fail("initialize: a float target needs an axis for its width");
  return target.size(-1);
}

}  // namespace

void detail::initialize_by(nn::ModuleRef model, FunctionRef<void()> forward, const Tensor& target) {
  Inference own{width_of(target)};
  try {
    const Setting<Inference*> inferring(inference, &own);
    // Only the initializers' draws outlast the pass.
    default_generator() = [&] {
      const Rerun trial({.is_recording = false});
      forward();
      return default_generator();
    }();
  } catch (...) {
    for (const auto& [cell, shape] : own.fixed) cell->make_pending(shape);
    throw;
  }
  for (const NamedCell& named : state_cells(model)) {
    if (!named.cell->pending()) continue;
    fail(
        "initialize: {} is still {}: the forward pass did not reach it, or its layer does not call "
        "nn::infer_shape",
        named.path, describe_sizes(named.cell->shape()));
  }
}

void nn::infer_shape(const detail::CellHandle& field, const Shape& shape) {
  if (!field.pending()) return;
  detail::Cell& cell = *detail::cell_of(field);
  const std::string sizes = describe_sizes(cell.shape());
  if (inference == nullptr) detail::refuse_pending(cell.shape());
  if (shape.size() != cell.shape().size())
    fail("infer_shape: {} cannot become {}", sizes, describe_sizes(shape));
  Shape fixed = cell.shape();
  for (Size axis = 0; axis < fixed.size(); ++axis) {
    if (!is_unknown(fixed[axis])) continue;
    fixed[axis] = shape[axis];
    if (fixed[axis] > 0) continue;
    if (fixed[axis] != infer || cell.shape()[axis] != infer) {
      fail(
          "initialize: a parameter of shape {} cannot become {}: a width must be positive, and an "
          "output width cannot be a multiple of infer",
          sizes, describe_sizes(shape));
    }
    if (!inference->output_width)
      fail("initialize: a parameter of shape {} has an unknown output width; pass a target too",
           sizes);
    if (std::exchange(inference->output_is_taken, true)) {
      fail(
          "initialize: a parameter of shape {} has a second unknown output width, and a target can "
          "fix only one",
          sizes);
    }
    fixed[axis] = *inference->output_width;
  }
  inference->fixed.emplace_back(detail::cell_of(field), cell.shape());
  cell.store(cell.draw(fixed));
}

}  // namespace spool
