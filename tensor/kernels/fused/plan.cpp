#include <algorithm>

#include <spool/tensor/kernels/fused/plan.hpp>

namespace spool::kernels::fused {
namespace {

/// Tasks for which this is equal can be in one routine.
auto kind_of_loop(const Task& task) {
  return std::tuple(task.moves, task.is_generated, task.varies.to_ulong(), task.dtype,
                    task.flushes_denormals);
}

bool share_a_loop(const Task& a, const Task& b) {
  return a.is_generated && kind_of_loop(a) == kind_of_loop(b);
}

/// The tasks of each step, in order. Functions, folds and copies come as early as they can, and
/// arithmetic as late, which gathers it into a few long routines.
Vector<Vector<Id>> steps_of(const Vector<Task>& tasks) {
  const auto count = static_cast<Id>(tasks.size());
  constexpr int unused = std::numeric_limits<int>::max();
  Vector<int> levels(count), latest(count, unused);
  const auto gap = [&](Id operand, Id id) {
    return share_a_loop(tasks[operand], tasks[id]) ? 0 : 1;
  };
  Vector<Id> order;
  for (Id id = 0; id < count; ++id) {
    for (const Id operand : tasks[id].operands())
      levels[id] = std::max(levels[id], levels[operand] + gap(operand, id));
    if (tasks[id].arity > 0) order.push_back(id);
  }
  for (Id id = count; id-- > 0;) {
    if (tasks[id].is_generated && latest[id] != unused) levels[id] = latest[id];
    for (const Id operand : tasks[id].operands())
      latest[operand] = std::min(latest[operand], levels[id] - gap(operand, id));
  }
  std::ranges::sort(order, {}, [&](Id id) {
    return std::tuple(tasks[id].moves, levels[id], kind_of_loop(tasks[id]), id);
  });
  Vector<Vector<Id>> steps;
  for (const Id id : order) {
    if (steps.empty() || !share_a_loop(tasks[steps.back()[0]], tasks[id]) ||
        steps.back().size() == Routine::most_instructions)
      steps.emplace_back();
    steps.back().push_back(id);
  }
  return steps;
}

class Planner {
 public:
  Planner(Vector<Task> tasks, const Shape& shape, const Tiling& tile, std::size_t scratch)
      : tasks_(std::move(tasks)), shape_(shape), tile_(tile), scratch_(scratch) {}

  std::optional<Plan> plan() {
    const Vector<Vector<Id>> steps = steps_of(tasks_);
    Vector<std::size_t> last_use(tasks_.size());
    for (std::size_t k = 0; k < steps.size(); ++k) {
      for (const Id id : steps[k]) {
        for (const Id operand : tasks_[id].operands()) last_use[operand] = k;
      }
    }
    Plan plan;
    for (std::size_t k = 0; k < steps.size(); ++k) {
      for (const Id id : steps[k]) {
        if (!tasks_[id].home && (last_use[id] > k || !tasks_[id].is_generated))
          give_buffer(tasks_[id], k, last_use[id]);
      }
      const Task& first = tasks_[steps[k][0]];
      std::optional<Step> step = first.is_generated ? generated(steps[k]) : compiled(first);
      if (!step) return {};
      step->flushes_denormals = first.flushes_denormals;
      (first.moves ? plan.for_each_tile : plan.once).push_back(std::move(*step));
    }
    plan.scratch_bytes = scratch_bytes_;
    return plan;
  }

 private:
  struct Buffer {
    Size offset, bytes;
    std::size_t last_use;
  };

  /// No step writes over its own operands. What is computed once keeps its buffer.
  void give_buffer(Task& task, std::size_t step, std::size_t last_use) {
    Size bytes = detail::item_size(task.dtype);
    for (const Dimension& dimension : tile_)
      bytes *= task.varies[dimension.axis] ? dimension.extent : 1;
    // The padding keeps the buffers' rows out of each other's sets in the cache.
    bytes = divide_up(bytes, 64) * 64 + (bytes < 1024 ? 0 : 320);
    auto buffer = std::ranges::find_if(
        buffers_, [&](const Buffer& each) { return each.bytes == bytes && each.last_use < step; });
    if (buffer == buffers_.end())
      buffer = buffers_.insert(buffer,
                               {std::exchange(scratch_bytes_, scratch_bytes_ + bytes), bytes, 0});
    buffer->last_use = task.moves ? last_use : std::numeric_limits<std::size_t>::max();
    task.home = {scratch_, buffer->offset, task.dtype, dense_strides(shape_, tile_, task.varies)};
  }

  Step compiled(const Task& task) const {
    Vector<Place> places{task.home.value()};
    for (const Id id : task.operands()) places.push_back(tasks_[id].home.value());
    const Task& operand = tasks_[task.slots[0]];
    if (task.kind == Value::Kind::reduction)
      return Step::of_fold(task.reducer, around_fold(operand.varies, task.varies), places);
    if (task.kind == Value::Kind::copy && !task.accumulates)
      return Step::of_copy(tile_, task.varies, places);
    const RowKernel kernel = task.accumulates ? combining_kernel(task.reducer, task.dtype)
                             : task.kind == Value::Kind::conversion
                                 ? conversion_kernel(operand, task)
                                 : row_kernel(task.operation, task.dtype);
    return Step::of_rows(kernel, tile_, task.varies, places);
  }

  AroundAxes around_fold(AxisSet before, AxisSet after) const {
    AroundAxes around({}, 0);
    for (const Dimension& dimension : tile_) {
      if (!before[dimension.axis]) continue;
      (!after[dimension.axis] ? around.size
       : around.size == 1     ? around.inner
                              : around.outer) *= dimension.extent;
    }
    return around;
  }

  Routine::Access access_to(const Task& argument, AxisSet axes) const {
    if (!argument.moves && argument.varies.none()) return Routine::Access::one_for_all;
    const auto row = std::ranges::find_if(tile_, [&](const Dimension& d) { return axes[d.axis]; });
    return argument.varies[row->axis] ? Routine::Access::contiguous
                                      : Routine::Access::one_for_each_row;
  }

  std::optional<Step> generated(const Vector<Id>& ids) const {
    const auto position_in = [](const Vector<Id>& list, Id id) {
      return static_cast<std::size_t>(std::ranges::find(list, id) - list.begin());
    };
    Vector<Id> arguments;
    std::ranges::copy_if(ids, std::back_inserter(arguments),
                         [&](Id id) { return tasks_[id].home.has_value(); });
    for (const Id id : ids) {
      for (const Id operand : tasks_[id].operands()) {
        if (position_in(ids, operand) == ids.size() &&
            position_in(arguments, operand) == arguments.size())
          arguments.push_back(operand);
      }
    }
    const Task& first = tasks_[ids[0]];
    Routine routine{first.dtype};
    Vector<Place> places;
    places.reserve(arguments.size());
    for (const Id id : arguments) {
      places.push_back(tasks_[id].home.value());
      routine.arguments.push_back(access_to(tasks_[id], first.varies));
    }
    for (const Id id : ids) {
      const Task& task = tasks_[id];
      Routine::Instruction instruction{task.operation, task.arity, {}};
      for (std::size_t k = 0; const Id operand : task.operands()) {
        const std::size_t own = position_in(ids, operand);
        instruction.operands[k++] = static_cast<std::uint16_t>(
            own < ids.size() ? arguments.size() + own : position_in(arguments, operand));
      }
      if (task.home)
        instruction.destination = static_cast<std::int16_t>(position_in(arguments, id));
      routine.instructions.push_back(instruction);
    }
    auto code = code_for(routine);
    if (!code) return {};
    return Step::of_code(std::move(code), tile_, first.varies, places);
  }

  Vector<Task> tasks_;
  const Shape& shape_;
  const Tiling& tile_;
  std::size_t scratch_;
  Vector<Buffer> buffers_;
  Size scratch_bytes_ = 0;
};

}  // namespace

std::optional<Plan> Plan::of(Vector<Task> tasks, const Shape& shape, const Tiling& tile,
                             std::size_t scratch) {
  return Planner(std::move(tasks), shape, tile, scratch).plan();
}

}  // namespace spool::kernels::fused
