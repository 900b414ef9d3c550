#include <algorithm>

#include <spool/tensor/kernels/fused/tiling.hpp>
#include <spool/tensor/layout/memory_order.hpp>
#include <spool/tensor/layout/views.hpp>

namespace spool::kernels::fused {
namespace {

/// The bytes of one value in a tile. With fewer, starting each loop costs more than the first-level
/// cache saves.
constexpr Size tile_bytes = 16384;
/// A tile reads at least this many neighbours, and so whole cache lines.
constexpr Size shortest_run = 32;
constexpr Size longest_row = 65536, longest_column = 256;

Size count_along(const Shape& shape, AxisSet axes) {
  return detail::collapsed(shape, ~axes).numel();
}

/// Those of the reductions that are used, and of the short ones: to sum a long result across tiles,
/// each thread would need a copy of it.
AxisSet whole_axes(const Program& program) {
  const Shape& shape = program.shape();
  AxisSet whole;
  for (const Value& value : program.values()) {
    for (const Id id : value.operands()) {
      const Value& operand = program.values()[id];
      if (operand.kind == Value::Kind::reduction) whole |= all_axes(shape) & ~operand.varies;
    }
  }
  for (const Id id : program.outputs()) {
    const Value& output = program.values()[id];
    const AxisSet more = whole | (all_axes(shape) & ~output.varies);
    if (output.kind == Value::Kind::reduction && count_along(shape, more) <= 32) whole = more;
  }
  return whole;
}

Tiling merged_axes(const Program& program, const Axes& order, std::span<const Tensor> leaves) {
  Tiling tiling;
  for (Size position = order.size(); position-- > 0;) {
    const Size axis = order[position], size = program.shape()[axis];
    const auto treats_alike = [&](const Value& value) {
      return value.varies[axis] == value.varies[tiling.back().axis];
    };
    const auto runs_on = [&](const Tensor& leaf) {
      const Strides strides = strides_of(leaf);
      return strides[axis] == strides[tiling.back().axis] * tiling.back().size;
    };
    if (!tiling.empty() && std::ranges::all_of(program.values(), treats_alike) &&
        std::ranges::all_of(leaves, runs_on)) {
      tiling.back().size *= size;
    } else {
      tiling.push_back({axis, size, 1});
    }
  }
  return tiling;
}

}  // namespace

bool fits_a_tile(const Shape& shape, AxisSet axes) {
  const bool has_rows = !shape.empty() && axes[shape.size() - 1];
  return count_along(shape, axes) <= (has_rows ? longest_row : longest_column);
}

Axes loop_order(const Program& program) {
  const Shape& shape = program.shape();
  for (const Tensor& leaf : program.leaves()) {
    if (!has_repeats(array_of(leaf))) return memory_order(leaf);
  }
  Axes order = detail::axes_but(shape.size(), {});
  const auto is_reduction = [&](Id id) {
    return program.values()[id].kind == Value::Kind::reduction;
  };
  if (shape.empty() || shape[-1] >= 128 || !std::ranges::all_of(program.outputs(), is_reduction) ||
      count_along(shape, whole_axes(program)) > longest_column)
    return order;
  // Nothing in memory has this shape, so any axis may be the row, and a long one is best.
  Size longest = shape.size() - 1;
  for (Size axis = longest; axis-- > 0;)
    longest = shape[axis] > 2 * shape[longest] ? axis : longest;
  order.erase(longest);
  order.push_back(longest);
  return order;
}

Tiling tiling_for(const Program& program, const Axes& order, std::span<const Tensor> leaves) {
  Tiling tiling = merged_axes(program, order, leaves);
  const AxisSet whole = whole_axes(program);
  const bool has_doubles = std::ranges::count(program.values(), DType::f64, &Value::dtype) > 0;
  Size room = tile_bytes / (has_doubles ? 8 : 4) / count_along(program.shape(), whole);
  Size run = 1;
  bool is_cut = false;
  for (Dimension& dimension : tiling) {
    if (whole[dimension.axis]) {
      dimension.extent = dimension.size;
    } else if (!is_cut) {
      const Size part = even_part(dimension.size, std::max(room, divide_up(shortest_run, run)));
      dimension.extent = std::min(part < 16 ? part : divide_up(part, 16) * 16, dimension.size);
      room /= dimension.extent;
      is_cut = dimension.extent < dimension.size;
    }
    run *= dimension.extent;
  }
  return tiling;
}

}  // namespace spool::kernels::fused
