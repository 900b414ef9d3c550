#include <spool/autograd/ops.hpp>
#include <spool/autograd/tape/recorder.hpp>
#include <spool/autograd/tape/sweep.hpp>
#include <spool/autograd/transforms/linearized.hpp>
#include <spool/autograd/transforms/nesting.hpp>
#include <spool/autograd/vmap.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/primitives/derived.hpp>
#include <spool/tensor/primitives/device_of.hpp>

namespace spool::detail {
namespace {

/// Rows are swept together until one tensor of them all would have this many elements.
constexpr Size elements_in_chunk = Size{1} << 20;

Tensors gradients_in(TensorList inputs, TensorList outputs, TensorList seeds, bool create_graph) {
  const Gradients found =
      sweep(outputs, seeds, {.retain = true, .create_graph = create_graph, .targets = inputs});
  Tensors gradients;
  for (const Tensor& input : inputs) gradients.push_back(found.get_or_zeros(input));
  return gradients;
}

/// A pullback is linear in `dy`, so its own pullback is the Jacobian.
class Pushforward {
 public:
  explicit Pushforward(const Linearized& f) : dy_(probe_for(f.value)), pulled_(f.pull(dy_, true)) {}

  /// Along one direction for each of the inputs from `first` on.
  Tensor operator()(TensorList directions, bool create_graph, std::size_t first = 0) const {
    return gradients_in({dy_}, TensorList(&pulled_[first], directions.size()), directions,
                        create_graph)[0];
  }

 private:
  /// At a `dy` of zero a solver would stop at once, and at a large one a hook might clip.
  static Tensor probe_for(const Tensor& value) {
    const DefaultDevice beside(value.device());
    const auto once_for_all = OpenLevels::none();
    Generator draws;
    return track((0.5 + rand(value.shape(), widened(value.dtype()), draws)) / 1024);
  }

  Tensor dy_;
  Tensors pulled_;
};

/// What the ops between the inputs and the value allow.
struct Survey {
  explicit Survey(const Linearized& f) : largest(std::max<Size>(f.value.numel(), 1)) {
    std::uint64_t first = next_entry_number();
    for (const Tensor& input : f.inputs) {
      first = std::min(first, entry_of(input)->number);
      largest = std::max(largest, input.numel());
    }
    for (const Entry* entry : entries_behind({f.value}, first)) {
      if (entry->number < first || entry->is_leaf()) continue;
      const std::string_view op = entry->op.text;
      // A hook may count its calls, or keep what it sees. The other two are there to save memory.
      takes_one_row |= op == "hook" || op == "checkpoint" || op == "attention";
      ops.push_back(&entry->op);
      Size elements = entry->shape().numel();
      for (const Level& level : entry->levels()) elements *= level.size;
      largest = std::max(largest, elements);
    }
  }

  Size rows_in_chunk() const {
    return takes_one_row ? 1 : std::max<Size>(elements_in_chunk / largest, 1);
  }
  /// A user's backward function may clip `dy`, say, and then has no transpose.
  bool is_linear() const {
    return std::ranges::all_of(ops, [](const OpName* op) {
      return is_built_in(*op) && op->text != std::string_view("looped");
    });
  }

  Size largest;
  bool takes_one_row = false;
  std::vector<const OpName*> ops;
};

/// Stacks `f(unit)` for each tensor like `x` that is 1 at one position, and 0 elsewhere.
Tensors over_units(const Tensor& x, Size chunk, const auto& f) {
  const Tensor places = DeviceOf(x).arange(x.numel());
  const auto at = [&](const Tensor& place) {
    Tensor unit = DeviceOf(x).zeros({x.numel()}, widened(x.dtype()));
    primitives::put_rows(unit, primitives::reshaped(place, {1}),
                         DeviceOf(x).ones({1}, unit.dtype()));
    return f(reshape(unit, x.shape()));
  };
  if (chunk > 1 && x.numel() > 1)
    return vmap(at, {.chunk_size = chunk, .share_randomness = true})(places);
  std::vector<Tensors> rows;
  for (Size k = 0; k < x.numel(); ++k) {
    const Tensors results = at(places[k]);
    rows.resize(results.size());
    for (std::size_t i = 0; i < results.size(); ++i) rows[i].push_back(results[i]);
  }
  Tensors stacks;
  for (const Tensors& each : rows) stacks.push_back(stack(each));
  return stacks;
}

/// These two give `[outputs, elements of the input]` for each input.
Tensors by_rows(const Linearized& f, Size chunk, bool create_graph) {
  return over_units(f.value, chunk, [&](const Tensor& dy) {
    Tensors rows = f.pull(dy, create_graph);
    for (Tensor& row : rows) row = reshape(row, {row.numel()});
    return rows;
  });
}

/// Nothing if it is not finite, since a zero that meets an infinity spoils other elements than in
/// rows.
std::optional<Tensors> by_columns(const Linearized& f, Size chunk, bool create_graph) {
  const Pushforward push(f);
  Tensors jacobians;
  for (std::size_t k = 0; const Tensor& input : f.inputs) {
    const auto column = [&, own = k++](const Tensor& direction) {
      return Tensors{reshape(push({direction}, create_graph, own), {f.value.numel()})};
    };
    if (input.numel() == 0) return {};
    const Tensor columns = over_units(input, chunk, column)[0];
    if (!primitives::is_finite(columns)) return {};
    jacobians.push_back(transpose(to(to(columns, widened(input.dtype())), input.device())));
  }
  return jacobians;
}

Tensors flat_jacobians(const Linearized& f, bool create_graph) {
  const Survey survey(f);
  const Size chunk = survey.rows_in_chunk();
  Size columns = 0;
  for (const Tensor& input : f.inputs) columns += input.numel();
  // Whatever fails in a batch, or in a second derivative, the plain loop may yet do. If not, it
  // words the error.
  const auto attempt = [](const auto& method) -> std::optional<Tensors> {
    try {
      return method();
    } catch (const Error&) {
      return {};
    }
  };
  std::optional<Tensors> found;
  // A column costs about as much as a row, after a recorded sweep to prepare.
  if (chunk > 1 && 2 * (columns + 2) <= f.value.numel() && survey.is_linear())
    found = attempt([&] { return by_columns(f, chunk, create_graph); });
  if (chunk > 1 && !found) found = attempt([&] { return by_rows(f, chunk, create_graph); });
  return found ? *found : by_rows(f, 1, create_graph);
}

}  // namespace

Tensor checked_value(std::string_view op, Tensor value) {
  if (!is_floating(value.dtype()))
    fail("{}: the function gave {}, not f32 or f64", op, value.dtype());
  return value;
}

Tensors Linearized::pull(const Tensor& dy, bool create_graph) const {
  return gradients_in(inputs, {value}, {dy}, create_graph);
}

Tensor Linearized::push(TensorList directions, bool create_graph) const {
  return Pushforward(*this)(directions, create_graph);
}

Tensors Linearized::gradients(std::string_view op) const {
  if (value.numel() != 1) fail("{}: the function gave {}, not a scalar", op, value.shape());
  return pull(ones_like(value), true);
}

Tensors Linearized::jacobians(bool create_graph) const {
  double bytes = 0;
  for (const Tensor& input : inputs) {
    bytes += static_cast<double>(value.numel()) *
             static_cast<double>(input.numel() * item_size(widened(input.dtype())));
  }
  // Its rows are held once more while they are joined.
  pool::require_room(2 * bytes, " for a Jacobian; jvp, vjp and hvp give its products without it");
  const Tensors flat = value.numel() > 0 ? flat_jacobians(*this, create_graph) : Tensors();
  Tensors results;
  for (std::size_t k = 0; k < inputs.size(); ++k) {
    Shape shape = value.shape();
    for (const Size size : inputs[k].shape()) shape.push_back(size);
    results.push_back(flat.empty() ? DeviceOf(inputs[k]).zeros(shape, inputs[k].dtype())
                                   : reshape(flat[k], shape));
  }
  return results;
}

std::pair<Tensor, Tensor> Traced::jvp(const Tensors& directions,
                                      const DerivativeOptions& options) const {
  const Nesting nesting(interior, directions, options);
  const auto sweeps = [f = linear, directions](bool create_graph) {
    return Tensors{f.push(directions, create_graph)};
  };
  return {nesting.value(linear.value), nesting.run("jvp", sweeps)[0]};
}

std::pair<Tensor, Tensors> Traced::jacobians(const DerivativeOptions& options) const {
  const Nesting nesting(interior, {}, options);
  return {nesting.value(linear.value),
          nesting.run("jacobian", std::bind_front(&Linearized::jacobians, linear))};
}

Tensor Traced::hessian(const DerivativeOptions& options) const {
  Linearized gradient{linear.inputs, linear.gradients("hessian")[0]};
  return Nesting(interior, {}, options)
      .run("hessian", std::bind_front(&Linearized::jacobians, std::move(gradient)))[0];
}

Tensors Traced::hvp(const Tensors& directions, const DerivativeOptions& options) const {
  return Nesting(interior, directions, options)
      .run("hvp",
           std::bind_front(gradients_in, linear.inputs, linear.gradients("hvp"), directions));
}

}  // namespace spool::detail
