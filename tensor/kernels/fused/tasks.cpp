#include <algorithm>
#include <ranges>

#include <spool/tensor/kernels/fused/tasks.hpp>

namespace spool::kernels::fused {
namespace {

/// What a loop asks of an operand's layout. One that fails it is first copied to a buffer.
enum class Need : std::uint8_t { rows_or_repeats, rows, dense };

class TaskList {
 public:
  TaskList(const Program& program, const Tiling& tile, bool generates)
      : shape_(program.shape()), tile_(tile), generates_(generates) {
    for (const Dimension& dimension : tile) {
      in_tile_[dimension.axis] = dimension.extent > 1;
      across_tiles_[dimension.axis] = dimension.extent < dimension.size;
    }
    tasks.reserve(2 * program.values().size());
  }

  /// The value's operands are already tasks.
  Id add_value(const Value& value, const std::optional<Place>& home) {
    Task task{value, home, home && (value.varies & across_tiles_).any()};
    if (value.kind == Value::Kind::reduction) return add_folds(task);
    task.varies &= in_tile_;
    task.is_generated = generates_ && value.kind == Value::Kind::pointwise &&
                        detail::terms::is_arithmetic(value.operation) &&
                        count(task.varies) >= Routine::shortest_row;
    for (Id& id : task.operands())
      id = laid_out(id, task, task.is_generated ? Need::rows_or_repeats : Need::rows);
    return add(task);
  }

  void add_output(Id id, const Value& value, const Destination& destination) {
    Task copy = copy_of(id, tasks[id]);
    copy.varies = value.kind == Value::Kind::reduction ? value.varies & in_tile_ : in_tile_;
    copy.reducer = value.reducer;
    copy.flushes_denormals = value.flushes_denormals;
    copy.home = destination.place;
    copy.moves = true;
    copy.accumulates = destination.accumulates;
    const bool is_dense = suits(destination.place.strides, copy.varies, Need::dense);
    if (Task& source = tasks[id]; is_dense && !copy.accumulates && !source.home && source.moves &&
                                  source.varies == copy.varies) {
      source.home = copy.home;
      return;
    }
    if (!is_dense) copy.slots[0] = laid_out(id, copy, Need::dense);
    add(copy);
  }

  Vector<Task> tasks;

 private:
  Id add(Task task) {
    for (const Id id : task.operands()) task.moves |= tasks[id].moves;
    tasks.push_back(task);
    return static_cast<Id>(tasks.size() - 1);
  }

  /// One for each run of neighbouring axes, from the outermost, where whole rows are combined.
  Id add_folds(Task fold) {
    const AxisSet kept = fold.varies;
    fold.varies = in_tile_;
    Id id = laid_out(fold.slots[0], fold, Need::dense);
    const auto finish_run = [&] {
      fold.slots[0] = id;
      if (fold.varies != tasks[id].varies) id = add(fold);
    };
    for (const Dimension& dimension : tile_ | std::views::reverse) {
      if (!in_tile_[dimension.axis]) continue;
      if (kept[dimension.axis]) finish_run();
      fold.varies[dimension.axis] = kept[dimension.axis];
    }
    finish_run();
    return id;
  }

  Size count(AxisSet axes) const {
    Size product = 1;
    for (const Dimension& dimension : tile_) product *= axes[dimension.axis] ? dimension.extent : 1;
    return product;
  }

  bool suits(const Strides& strides, AxisSet axes, Need need) const {
    Size run = 1, step = 1;
    for (const Dimension& dimension : tile_) {
      if (!axes[dimension.axis]) continue;
      if (run == 1 && need == Need::rows_or_repeats && strides[dimension.axis] == 0) step = 0;
      if (strides[dimension.axis] != run * step)
        return need != Need::dense && run >= Routine::shortest_row;
      run *= dimension.extent;
    }
    return true;
  }

  /// A copy of a task over the axes of another.
  Task copy_of(Id id, const Task& reader) const {
    return {{.kind = Value::Kind::copy,
             .dtype = tasks[id].dtype,
             .is_mask = tasks[id].is_mask,
             .flushes_denormals = reader.flushes_denormals,
             .arity = 1,
             .slots = {id},
             .varies = reader.varies}};
  }

  Id laid_out(Id id, const Task& reader, Need need) {
    const Task& task = tasks[id];
    if (suits(task.home ? task.home->strides : dense_strides(shape_, tile_, task.varies),
              reader.varies, need))
      return id;
    const Task copy = copy_of(id, reader);
    const auto known = std::find_if(tasks.begin() + id, tasks.end(), [&](const Task& other) {
      return other.kind == copy.kind && other.slots == copy.slots && other.varies == copy.varies &&
             !other.home;
    });
    return known == tasks.end() ? add(copy) : static_cast<Id>(known - tasks.begin());
  }

  const Shape& shape_;
  const Tiling& tile_;
  bool generates_;
  AxisSet in_tile_, across_tiles_;
};

}  // namespace

Strides dense_strides(const Shape& shape, const Tiling& tile, AxisSet axes) {
  Strides strides = shape;
  Size stride = 1;
  for (const Dimension& dimension : tile) {
    strides[dimension.axis] = axes[dimension.axis] ? stride : 0;
    stride *= axes[dimension.axis] ? dimension.extent : 1;
  }
  return strides;
}

Vector<Task> tasks_for(const Program& program, const Tiling& tile, bool generates,
                       std::span<const std::optional<Place>> homes,
                       std::span<const Destination> destinations) {
  TaskList list(program, tile, generates);
  Vector<Id> task_of;
  for (Value value : program.values()) {
    for (Id& id : value.operands()) id = task_of[id];
    task_of.push_back(list.add_value(value, homes[task_of.size()]));
  }
  for (std::size_t k = 0; const Id id : program.outputs())
    list.add_output(task_of[id], program.values()[id], destinations[k++]);
  return std::move(list.tasks);
}

}  // namespace spool::kernels::fused
