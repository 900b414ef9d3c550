#include <cmath>

#include <spool/autograd/checks/gradcheck/problem.hpp>
#include <spool/autograd/ops.hpp>
#include <spool/autograd/tape/recorder.hpp>
#include <spool/autograd/tape/sweep.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/layout/shapes.hpp>

namespace spool::detail {

Tensors Problem::leaves(const Tensors& direction, double step) const {
  Tensors result;
  for (std::size_t k = 0; k < variables.size(); ++k) {
    const bool moves = k < direction.size() && direction[k].defined();
    result.push_back(track(moves ? variables[k].value + step * direction[k] : variables[k].value));
  }
  return result;
}

Problem Problem::differentiated(Generator& generator) const {
  Problem next{.variables = variables, .cells_at = cells_at, .rounds_to_f32 = rounds_to_f32};
  Size count = 0;
  for (const Output& output : outputs) count += output.shape.numel();
  next.variables.push_back({"dy", random_weights({count}, generator)});
  for (const auto& [name, value] : variables)
    next.outputs.push_back({"the gradient of " + name, value.shape()});
  next.evaluate = [inner = evaluate, cells_at = cells_at](const Tensors& all) {
    const Tensors own(all.begin(), all.end() - 1);
    const Tensor result = inner(own);
    const auto same_cells = cells_at(own);
    const Gradients found =
        sweep({result}, {all.back()}, {.create_graph = true, .targets = TensorList(own)});
    Tensors gradients;
    for (const Tensor& variable : own) gradients.push_back(found.get_or_zeros(variable));
    return joined_outputs(gradients);
  };
  return next;
}

std::string Problem::describe_output(Size position) const {
  auto output = outputs.begin();
  for (; position >= output->shape.numel(); ++output) position -= output->shape.numel();
  return fmt::format("{} {}", output->name, position_of(position, output->shape));
}

Tensor joined_outputs(const Tensors& outputs) {
  Tensors parts;
  for (const Tensor& given : outputs) {
    const Tensor output = to(given, Device::cpu());
    // An op that is always on the tape, at which a wholly untracked output shows as a cut.
    const Tensor part = record("output", output, wrt(output, [](const Tensor& dy) { return dy; }),
                               wrt(recorder.records_cuts ? track(zeros({})) : Tensor(),
                                   [](const Tensor&) { return zeros({}); }));
    parts.push_back(to(flatten(where(isinf(part), 0, part)), DType::f64));
  }
  return cat(parts);
}

Tensor step_sizes(const Tensor& x) {
  const Tensor sizes = finite_part(abs(x));
  const double typical = x.numel() == 0 ? 0 : mean(sizes).item();
  return where(isfinite(x), maximum(sizes, typical > 0 ? typical : 1), 0);
}

Tensor random_weights(const Shape& shape, Generator& generator) {
  return primitives::around_either_one(rand(shape, DType::f64, generator));
}

double largest_of(const Tensor& x) { return x.numel() == 0 ? 0 : amax(abs(x)).item(); }

double length_of(const Tensor& x) { return vector_norm(x).item(); }

bool holds_any(const Tensor& mask) { return any(mask).item() != 0; }

}  // namespace spool::detail
