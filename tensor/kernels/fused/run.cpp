#include <algorithm>

#include <spool/tensor/detail/denormals.hpp>
#include <spool/tensor/kernels/fused/plan.hpp>
#include <spool/tensor/kernels/pointwise/copy.hpp>
#include <spool/tensor/kernels/reductions/reduce.hpp>
#include <spool/tensor/layout/memory_order.hpp>
#include <spool/tensor/layout/views.hpp>

namespace spool::kernels::fused {
namespace {

/// A sum in f32 takes the parts of this many tiles before it is carried into f64.
constexpr Size longest_sum = 32;

Tensor stored_in_order(const Shape& shape, DType dtype, const Axes& order) {
  return std::ranges::is_sorted(order) ? uninitialized(shape, dtype)
                                       : uninitialized_in_order(shape, dtype, order);
}

/// A leaf that the loops would cross against its grain is copied first.
Tensor along_the_grain(const Tensor& leaf, const Axes& order) {
  const Strides strides = strides_of(leaf);
  AxisSet varies;
  Size innermost = 0;
  bool is_across = false;
  for (Size position = order.size(); position-- > 0;) {
    const Size stride = strides[order[position]];
    varies[order[position]] = stride != 0;
    is_across |= stride != 0 && stride < innermost;
    innermost = innermost == 0 ? stride : innermost;
  }
  if (!is_across) return leaf;
  const Tensor copy =
      stored_in_order(detail::collapsed(leaf.shape(), ~varies), leaf.dtype(), order);
  copy_into(copy, view(leaf, copy.shape(), strides));
  return expanded(copy, leaf.shape());
}

void run_steps(std::span<const Step> steps, std::span<std::byte* const> pointers) {
  for (auto step = steps.begin(); step != steps.end();) {
    const bool flushes = step->flushes_denormals;
    const detail::FlushDenormals as_called(flushes);
    for (; step != steps.end() && step->flushes_denormals == flushes; ++step) step->run(pointers);
  }
}

/// One run of a program. Its tiles are dealt out, in order, into a part for each thread.
class Pass {
 public:
  explicit Pass(const Program& program)
      : program_(program), shape_(program.shape()), order_(loop_order(program)) {
    for (const Tensor& leaf : program.leaves()) leaves_.push_back(along_the_grain(leaf, order_));
    tiling_ = tiling_for(program, order_, leaves_);
    for (const Dimension& dimension : tiling_) tiles_ *= dimension.tiles();
    parts_ = part_count(tiles_, divide_up(shape_.numel(), tiles_));
    for (const Id id : program.outputs()) add_output(program.values()[id]);
    place_inputs();
    place_outputs();
    plan_for(tiling_);
    Tiling edge = tiling_;
    for (std::size_t d = 0; d < edge.size(); ++d) {
      if (edge[d].size % edge[d].extent == 0) continue;
      edge[d].extent = edge[d].size % edge[d].extent;
      uneven_ = d;
      plan_for(edge);
    }
  }

  Vector<Tensor> run() {
    run_parts(parts_, [this](Size part) { run_part(part); });
    Vector<Tensor> results;
    for (const Output& output : outputs_) results.push_back(finished(output));
    return results;
  }

 private:
  /// Memory that the tiles move through. Each part may have its own.
  struct Memory {
    std::byte* start;
    Size item_size;
    Strides strides;
    Size part_bytes = 0;
  };

  struct Output {
    const Value* value;
    Tensor result;
    /// How many tiles add to each element. If several do, each part has a row of `totals`, and
    /// perhaps of what it has `carried`.
    Size turns = 1;
    Tensor totals{}, carried{};
    Place carried_place{};
  };

  /// For the whole tiles, or for those at an edge.
  struct Work {
    Plan plan;
    /// For each output that has `carried`.
    Vector<std::pair<const Output*, Step>> carries;
  };

  void add_output(const Value& value) {
    const AxisSet axes = value.kind == Value::Kind::reduction ? value.varies : all_axes(shape_);
    Output output{&value, stored_in_order(detail::collapsed(shape_, ~axes), value.dtype, order_)};
    for (const Dimension& dimension : tiling_)
      output.turns *= axes[dimension.axis] ? 1 : dimension.tiles();
    // The totals of all the parts stay small beside the work.
    if (output.turns > 1)
      parts_ = std::clamp<Size>(shape_.numel() / output.result.numel() / 4, 1, parts_);
    outputs_.push_back(std::move(output));
  }

  Place place_of(const Tensor& x, const Strides& strides, Size part_size = 0) {
    const Size item_size = detail::item_size(x.dtype());
    memories_.push_back({array_of(x).data, item_size, strides, part_size * item_size});
    return {memories_.size() - 1, 0, x.dtype(), strides};
  }

  void place_inputs() {
    const Vector<Value>& values = program_.values();
    numbers_ = uninitialized({values.size()}, DType::f64);
    Place number = place_of(numbers_, broadcast_strides(uninitialized({}, DType::f64), shape_));
    homes_.resize(values.size());
    for (std::size_t id = 0; id < values.size(); ++id) {
      const Value& value = values[id];
      if (value.kind == Value::Kind::leaf) {
        const Tensor& leaf = leaves_[static_cast<std::size_t>(value.number)];
        homes_[id] = place_of(leaf, strides_of(leaf));
      } else if (value.kind == Value::Kind::constant) {
        number.offset = static_cast<Size>(id * sizeof(double));
        number.dtype = value.dtype;
        homes_[id] = number;
        with_float(value.dtype, [&]<class T>(T) {
          new (array_of(numbers_).data + number.offset) T(static_cast<T>(value.number));
        });
      }
    }
  }

  void place_outputs() {
    for (Output& output : outputs_) {
      const Strides strides = broadcast_strides(output.result, shape_);
      if (output.turns == 1) {
        destinations_.push_back({place_of(output.result, strides), false});
        continue;
      }
      const Reducer reducer = output.value->reducer;
      const double identity = reducer == Reducer::sum       ? 0
                              : reducer == Reducer::maximum ? -HUGE_VAL
                                                            : HUGE_VAL;
      // No two threads share a cache line.
      const Size row = divide_up(output.result.numel(), 16) * 16;
      output.totals = filled({parts_, row}, identity, output.value->dtype);
      destinations_.push_back({place_of(output.totals, strides, row), true});
      if (reducer != Reducer::sum || output.value->dtype != DType::f32 ||
          output.turns <= longest_sum)
        continue;
      output.carried = filled({parts_, row}, 0.0, DType::f64);
      output.carried_place = place_of(output.carried, strides, row);
    }
  }

  void plan_for(const Tiling& tile) {
    std::optional<Plan> plan;
    while (!plan) {
      plan = Plan::of(tasks_for(program_, tile, generates_code(), homes_, destinations_), shape_,
                      tile, memories_.size());
    }
    Work& work = works_.emplace_back(Work{std::move(*plan)});
    for (std::size_t k = 0; k < outputs_.size(); ++k) {
      const Output& output = outputs_[k];
      if (!output.carried.defined()) continue;
      const std::array places{output.carried_place, destinations_[k].place};
      work.carries.emplace_back(&output,
                                Step::of_rows(carry_row, tile, output.value->varies, places));
    }
  }

  /// How many tiles come before this one among those that add to the same elements.
  Size turn_of(const Output& output, std::span<const Size> position) const {
    Size turn = 0;
    for (std::size_t d = tiling_.size(); d-- > 0;) {
      if (!output.value->varies[tiling_[d].axis]) turn = turn * tiling_[d].tiles() + position[d];
    }
    return turn;
  }

  void point_at(std::span<const Size> position, Size part, std::span<std::byte*> pointers) const {
    for (std::size_t k = 0; k < memories_.size(); ++k) {
      const Memory& memory = memories_[k];
      Size offset = 0;
      for (std::size_t d = 0; d < tiling_.size(); ++d)
        offset += position[d] * tiling_[d].extent * memory.strides.begin()[tiling_[d].axis];
      pointers[k] = memory.start + offset * memory.item_size + part * memory.part_bytes;
    }
  }

  void run_part(Size part) const {
    const Size first_bytes = works_[0].plan.scratch_bytes;
    const Scratch<std::byte> scratch(first_bytes + works_.back().plan.scratch_bytes + 1);
    Vector<std::byte*> pointers(memories_.size() + 1);
    std::array<bool, 2> has_begun{};
    std::array<Size, Shape::max_rank> position{};
    const Size begin = tiles_ * part / parts_, end = tiles_ * (part + 1) / parts_;
    for (Size d = 0, rest = begin; rest != 0; rest /= tiling_[d++].tiles())
      position[d] = rest % tiling_[d].tiles();
    for (Size tile = begin; tile < end; ++tile) {
      const bool is_edge = uneven_ && position[*uneven_] + 1 == tiling_[*uneven_].tiles();
      const Work& work = works_[is_edge ? 1 : 0];
      point_at(position, part, pointers);
      pointers.back() = scratch.data() + (is_edge ? first_bytes : 0);
      if (!std::exchange(has_begun[is_edge ? 1 : 0], true)) run_steps(work.plan.once, pointers);
      run_steps(work.plan.for_each_tile, pointers);
      for (const auto& [output, carry] : work.carries) {
        if ((turn_of(*output, position) + 1) % longest_sum == 0) carry.run(pointers);
      }
      for (std::size_t d = 0; d < tiling_.size() && ++position[d] == tiling_[d].tiles(); ++d)
        position[d] = 0;
    }
  }

  static Tensor finished(const Output& output) {
    const Value& value = *output.value;
    if (value.kind != Value::Kind::reduction) return output.result;
    if (output.turns == 1) return packed(output.result);
    const detail::FlushDenormals as_called(value.flushes_denormals);
    if (output.carried.defined()) add_into(output.carried, converted(output.totals, DType::f64));
    const Tensor& rows = output.carried.defined() ? output.carried : output.totals;
    const Tensor total = reduce(value.reducer, rows, AxisSet().set(0), {rows.size(1)});
    return copied(
        view(converted(total, value.dtype), output.result.shape(), strides_of(output.result)));
  }

  const Program& program_;
  const Shape& shape_;
  Axes order_;
  Vector<Tensor> leaves_;
  Tiling tiling_;
  /// The dimension whose last tile is shorter.
  std::optional<std::size_t> uneven_;
  Size tiles_ = 1, parts_ = 1;
  Vector<Output> outputs_;
  Tensor numbers_;
  Vector<Memory> memories_;
  Vector<std::optional<Place>> homes_;
  Vector<Destination> destinations_;
  Vector<Work> works_;
};

}  // namespace

Vector<Tensor> run(const Program& program) { return Pass(program).run(); }

}  // namespace spool::kernels::fused
