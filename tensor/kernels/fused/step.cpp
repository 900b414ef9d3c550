#include <algorithm>

#include <spool/tensor/kernels/fused/step.hpp>
#include <spool/tensor/kernels/pointwise/staging.hpp>
#include <spool/tensor/kernels/reductions/reduce.hpp>

namespace spool::kernels::fused {

Step::Step(const Tiling& tile, AxisSet axes, Places places, bool has_rows)
    : dtype_(places[0].dtype) {
  Tiling loops;
  for (const Dimension& next : tile) {
    if (!axes[next.axis] || next.extent == 1) continue;
    const auto runs_on = [&](const Place& place) {
      return place.strides[next.axis] == place.strides[loops.back().axis] * loops.back().extent;
    };
    if (!loops.empty() && std::ranges::all_of(places, runs_on)) {
      loops.back().extent *= next.extent;
    } else {
      loops.push_back(next);
    }
  }
  const auto skips = [&](const Place& place) { return place.strides[loops[0].axis] > 1; };
  const Dimension none{.axis = 0, .size = 1, .extent = 1};
  if (has_rows && !loops.empty() && std::ranges::any_of(places, skips))
    loops.insert(loops.begin(), none);
  if (loops.size() < 2) loops.resize(2, none);
  const auto bytes_along = [](const Dimension& loop, const Place& place) {
    return loop.extent == 1 ? 0 : place.strides[loop.axis] * detail::item_size(place.dtype);
  };
  columns_ = loops[0].extent;
  rows_ = loops[1].extent;
  pointers_.reserve(places.size());
  for (auto* list : {&offsets_, &row_steps_, &column_steps_}) list->reserve(places.size());
  for (const Place& place : places) {
    pointers_.push_back(place.pointer);
    offsets_.push_back(place.offset);
    column_steps_.push_back(bytes_along(loops[0], place));
    row_steps_.push_back(bytes_along(loops[1], place));
  }
  for (const Dimension& loop : std::span(loops).subspan(2)) {
    const std::size_t more = offsets_.size() * (loop.extent - 1);
    for (std::size_t k = 0; k < more; ++k)
      offsets_.push_back(offsets_[k] + bytes_along(loop, places[k % places.size()]));
  }
}

Step Step::of_rows(RowKernel kernel, const Tiling& tile, AxisSet axes, Places places) {
  Step step(tile, axes, places, true);
  step.row_kernel_ = kernel;
  step.kernel_ = [](const Step& self, std::byte** starts) {
    for (Size row = 0; row < self.rows_; ++row) {
      self.row_kernel_(self.columns_, starts);
      for (std::size_t k = 0; k < self.row_steps_.size(); ++k) starts[k] += self.row_steps_[k];
    }
  };
  return step;
}

Step Step::of_code(std::shared_ptr<Generated> code, const Tiling& tile, AxisSet axes,
                   Places places) {
  Step step(tile, axes, places, true);
  step.code_ = std::move(code);
  step.kernel_ = [](const Step& self, std::byte** starts) {
    const Size length = self.columns_ * detail::item_size(self.dtype_);
    (*self.code_)(starts, self.row_steps_.data(), self.rows_, length);
  };
  return step;
}

Step Step::of_copy(const Tiling& tile, AxisSet axes, Places places) {
  Step step(tile, axes, places, false);
  with_computed(places[0].dtype, [&]<class T>(T) {
    step.kernel_ = [](const Step& self, std::byte** starts) {
      const auto matrix = [&](std::size_t k) {
        return Matrix<T>{reinterpret_cast<T*>(starts[k]), self.rows_, self.columns_,
                         self.row_steps_[k] / Size{sizeof(T)},
                         self.column_steps_[k] / Size{sizeof(T)}};
      };
      const Matrix<T> to = matrix(0), from = matrix(1);
      const bool to_stage = to.column_stride <= 1 && (to.rows == 1 || to.row_stride == to.columns);
      to_stage ? copy_to_stage<T>(from, to.data) : copy_from_stage<T>(from.data, to);
    };
  });
  return step;
}

Step Step::of_fold(Reducer reducer, const AroundAxes& around, Places places) {
  Step step({}, {}, places, false);
  step.reducer_ = reducer;
  step.around_ = around;
  step.kernel_ = [](const Step& self, std::byte** starts) {
    reduce_dense(self.reducer_, self.dtype_, starts[1], self.around_, starts[0]);
  };
  return step;
}

void Step::run(std::span<std::byte* const> pointers) const {
  std::array<std::byte*, 4 * Routine::most_instructions> starts;
  for (auto offset = offsets_.begin(); offset != offsets_.end();) {
    for (std::size_t k = 0; k < pointers_.size(); ++k)
      starts[k] = pointers[pointers_[k]] + *offset++;
    kernel_(*this, starts.data());
  }
}

}  // namespace spool::kernels::fused
