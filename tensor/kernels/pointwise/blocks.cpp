#include <algorithm>
#include <utility>

#include <spool/tensor/kernels/parallel.hpp>
#include <spool/tensor/kernels/pointwise/blocks.hpp>
#include <spool/tensor/kernels/pointwise/staging.hpp>
#include <spool/tensor/layout/memory_order.hpp>
#include <spool/tensor/layout/views.hpp>

namespace spool::kernels {
namespace {

using Body = detail::FunctionRef<void(const Block&)>;
using Steps = std::array<Size, max_operands>;

/// Operands whose rows are not contiguous pass through buffers of this many elements.
constexpr Size stage_size = 1024;
constexpr Size stage_columns = 256;
/// A transposed operand then gives whole cache lines.
constexpr Size transposed_columns = 64;

/// This many short rows are staged as one long row. Up to twice the length, that still pays if no
/// operand need be copied row by row.
constexpr Size fewest_joined_rows = 16;

/// The axes of a pointwise op, innermost first, after merging those that every operand allows.
class Loop {
 public:
  Loop(Operands operands, std::size_t outputs) : count_(operands.size()), outputs_(outputs) {
    const Shape& shape = operands[0]->shape();
    std::array<const detail::Array*, max_operands> arrays;
    Steps dense;
    for (std::size_t k = 0; k < count_; ++k) {
      arrays[k] = &array_of(*operands[k]);
      starts_[k] = arrays[k]->data;
      dtypes_[k] = arrays[k]->dtype;
      dense[k] = 1;
    }
    for (Size back = 1; back <= shape.size(); ++back) {
      const Size size = shape.end()[-back];
      if (size == 1) continue;
      bool merges = rank_ > 0;
      for (std::size_t k = 0; k < count_; ++k) {
        const detail::Array& array = *arrays[k];
        Size step = 0;
        if (back <= array.shape.size() && array.shape.end()[-back] != 1) {
          step = array.contiguous ? dense[k] : array.view_strides().end()[-back];
          dense[k] *= size;
        }
        steps_[rank_][k] = step;
        merges = merges && step == steps_[rank_ - 1][k] * sizes_[rank_ - 1];
      }
      if (merges) {
        sizes_[rank_ - 1] *= size;
      } else {
        sizes_[rank_++] = size;
      }
    }
    if (!arrays[0]->contiguous) follow_first_output();
    // Among many tiny planes, the work goes along the many.
    if (rank_ > 2 && sizes_[0] * sizes_[1] <= 2 * short_row && sizes_[2] >= 4 * short_row) {
      std::rotate(sizes_.begin(), sizes_.begin() + 2, sizes_.begin() + 3);
      std::rotate(steps_.begin(), steps_.begin() + 2, steps_.begin() + 3);
    }
    for (; rank_ < 2; ++rank_) {
      sizes_[rank_] = 1;
      steps_[rank_].fill(rank_ == 0 ? 1 : 0);
    }
    joins_rows_ = sizes_[0] <= 2 * short_row && sizes_[1] >= fewest_joined_rows;
    for (std::size_t k = 0; joins_rows_ && sizes_[0] >= short_row && k < count_; ++k)
      joins_rows_ = steps_[0][k] != 1 || steps_[1][k] == 0 || steps_[1][k] == sizes_[0];
    for (std::size_t k = 0; k < count_; ++k) {
      staged_ |= is_staged(k);
      transposes_ |= steps_[0][k] > 1 && steps_[1][k] == 1;
    }
  }

  void run(Size numel, Body body) const {
    const Size columns = sizes_[0];
    if (numel < 2 * parallel_grain && rank_ == 2)
      return run_plane(starts_, sizes_[1], columns, body);
    if (numel > columns) {
      parallel_for(numel / columns, columns,
                   [&](Size begin, Size end) { run_rows(begin, end, body); });
      return;
    }
    constexpr Size piece = 64;
    parallel_for(divide_up(columns, piece), piece, [&](Size begin, Size end) {
      const Size count = std::min(end * piece, columns) - begin * piece;
      run_plane(moved(starts_, 0, begin * piece), 1, count, body);
    });
  }

 private:
  using Starts = std::array<std::byte*, max_operands>;

  /// Puts the axes in the order of its memory, where more of them may merge.
  void follow_first_output() {
    for (Size i = 1; i < rank_; ++i) {
      for (Size j = i; j > 0 && steps_[j][0] < steps_[j - 1][0]; --j) {
        std::swap(steps_[j], steps_[j - 1]);
        std::swap(sizes_[j], sizes_[j - 1]);
      }
    }
    Size last = 0;
    for (Size axis = 1; axis < rank_; ++axis) {
      bool merges = true;
      for (std::size_t k = 0; k < count_; ++k)
        merges = merges && steps_[axis][k] == steps_[last][k] * sizes_[last];
      if (merges) {
        sizes_[last] *= sizes_[axis];
      } else if (++last < axis) {
        steps_[last] = steps_[axis];
        sizes_[last] = sizes_[axis];
      }
    }
    rank_ = std::min(rank_, last + 1);
  }

  Size item_size(std::size_t k) const { return detail::item_size(dtypes_[k]); }

  bool is_staged(std::size_t k) const {
    return steps_[0][k] != 1 || (joins_rows_ && steps_[1][k] != sizes_[0]);
  }

  void move(Starts& starts, Size axis, Size by) const {
    for (std::size_t k = 0; k < count_; ++k) starts[k] += by * steps_[axis][k] * item_size(k);
  }

  Starts moved(Starts starts, Size axis, Size by) const {
    move(starts, axis, by);
    return starts;
  }

  void run_rows(Size begin, Size end, Body body) const {
    Starts starts = starts_;
    std::array<Size, Shape::max_rank> position{};
    const auto advance = [&](Size axis, Size by) {
      position[axis] += by;
      move(starts, axis, by);
    };
    for (Size axis = 1, rest = begin; rest != 0; rest /= sizes_[axis++])
      advance(axis, rest % sizes_[axis]);
    while (true) {
      const Size rows = std::min(end - begin, sizes_[1] - position[1]);
      run_plane(starts, rows, sizes_[0], body);
      begin += rows;
      if (begin == end) return;
      // Like an odometer: the axes that are at their ends go back, and the next moves on.
      Size axis = 1;
      do {
        if (position[axis] != 0) advance(axis, -position[axis]);
        ++axis;
      } while (position[axis] + 1 == sizes_[axis]);
      advance(axis, 1);
    }
  }

  Block block_at(const Starts& starts, Size rows, Size columns) const {
    Block block;
    block.rows = rows;
    block.columns = columns;
    for (std::size_t k = 0; k < count_; ++k) {
      block.starts[k] = starts[k];
      block.row_bytes[k] = steps_[1][k] * item_size(k);
    }
    return block;
  }

  void run_plane(const Starts& starts, Size rows, Size columns, Body body) const {
    staged_ ? run_in_stages(starts, rows, columns, body) : body(block_at(starts, rows, columns));
  }

  void run_in_stages(const Starts& starts, Size rows, Size columns, Body body) const {
    const Scratch<double> stages(std::ssize(starts) * stage_size);
    const Size width = std::min(columns, rows == 1     ? stage_size
                                         : transposes_ ? transposed_columns
                                                       : stage_columns);
    // Joined rows then fill whole vectors.
    const Size height = joins_rows_ ? stage_size / width / 16 * 16 : stage_size / width;
    for (Size row = 0; row < rows; row += height) {
      for (Size column = 0; column < columns; column += width) {
        const Block place =
            block_at(moved(moved(starts, 1, row), 0, column), std::min(height, rows - row),
                     std::min(width, columns - column));
        run_staged(place, stages.data(), row == 0 && column == 0, width == columns, body);
      }
    }
  }

  /// After the first block, an input that is the same in all of them is still on its stage.
  void run_staged(const Block& place, double* stages, bool is_first, bool has_whole_rows,
                  Body body) const {
    Block block = place;
    for (std::size_t k = 0; k < count_; ++k) {
      if (!is_staged(k)) continue;
      const bool same_in_each_row = steps_[1][k] == 0;
      const bool needs_one_row = same_in_each_row && !joins_rows_;
      block.starts[k] = reinterpret_cast<std::byte*>(stages + k * stage_size);
      block.row_bytes[k] = needs_one_row ? 0 : place.columns * item_size(k);
      const bool is_constant = same_in_each_row && (has_whole_rows || steps_[0][k] == 0);
      if (k < outputs_ || (is_constant && !is_first)) continue;
      with_element(dtypes_[k], [&]<class T>(T) {
        copy_to_stage(matrix_at<const T>(place, k).row_range(0, needs_one_row ? 1 : place.rows),
                      block.row<T>(k, 0));
      });
    }
    if (joins_rows_) block.columns *= std::exchange(block.rows, 1);
    body(block);
    for (std::size_t k = 0; k < outputs_; ++k) {
      if (!is_staged(k)) continue;
      with_element(dtypes_[k], [&]<class T>(T) {
        copy_from_stage(block.row<T>(k, 0), matrix_at<T>(place, k));
      });
    }
  }

  template <class T>
  Matrix<T> matrix_at(const Block& place, std::size_t k) const {
    return {place.row<T>(k, 0), place.rows, place.columns, steps_[1][k], steps_[0][k]};
  }

  std::size_t count_;
  std::size_t outputs_;
  Size rank_ = 0;
  bool joins_rows_ = false;
  bool staged_ = false;
  bool transposes_ = false;
  Starts starts_;
  std::array<DType, max_operands> dtypes_;
  std::array<Size, Shape::max_rank> sizes_;
  std::array<Steps, Shape::max_rank> steps_;
};

}  // namespace

void for_each_block(Operands operands, std::size_t outputs, Body body) {
  const Size numel = operands[0]->numel();
  if (numel == 0) return;
  // Most small jobs are one row, which is quicker to see than to work out.
  Block row;
  row.rows = 1;
  row.columns = numel;
  for (std::size_t k = 0; k < operands.size(); ++k) {
    const detail::Array& array = array_of(*operands[k]);
    if (!array.contiguous || array.numel != numel || numel >= 2 * parallel_grain)
      return Loop(operands, outputs).run(numel, body);
    row.starts[k] = array.data;
    row.row_bytes[k] = 0;
  }
  body(row);
}

Tensor result_for(Operands inputs, DType dtype) {
  Shape shape = inputs[0]->shape();
  for (const Tensor* input : inputs.subspan(1)) {
    if (input->shape() != shape) shape = broadcast_shape(shape, input->shape()).value();
  }
  for (const Tensor* input : inputs) {
    const detail::Array& array = array_of(*input);
    if (array.shape != shape || has_repeats(array)) continue;
    if (is_row_major(array)) break;
    return uninitialized_in_order(shape, dtype, memory_order(*input));
  }
  return uninitialized(shape, dtype);
}

}  // namespace spool::kernels
