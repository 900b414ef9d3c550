// Shares a kernel's work among threads, and gathers its arguments.

#include <bit>

#include <spool/tensor/backends/gpu/launch.hpp>
#include <spool/tensor/kernels/views.hpp>

namespace spool::detail::gpu {
namespace {

/// The threads that read memory together, on the GPUs of today.
constexpr Size warp = 32;
/// Fewer elements for each lane would spend most of the time on combining the lanes.
constexpr Size least_per_lane = 8;
/// Enough groups to fill a large GPU.
constexpr Size many_groups = 1024;

Size groups_for(Size count, Size in_each) { return (count + in_each - 1) / in_each; }
Size power_of_two_from(Size count) {
  return static_cast<Size>(std::bit_ceil(std::uint64_t(count)));
}

/// An axis that repeats its elements counts as the outermost.
std::uint64_t distance(Size stride) { return stride - 1; }

}  // namespace

Tensor pinned(const Tensor& x, Size axis) {
  return kernels::view(x, resized(x.shape(), axis, 1), array_of(x).strides());
}

Launch& Launch::add(std::string name, Role role, const Tensor& x) {
  key_ += static_cast<char>(x.dtype());
  operands_.push_back(
      {std::move(name), role, x, kernels::broadcast_strides(x, shape_), array_of(x).start()});
  return *this;
}

Launch& Launch::read(std::string name, const Tensor& x) {
  return add(std::move(name), Role::read, x);
}

Launch& Launch::write(std::string name, const Tensor& x) {
  return add(std::move(name), Role::written, x);
}

Launch& Launch::ramp(std::string name, const Strides& steps, Size start) {
  operands_.push_back({std::move(name), Role::ramp, {}, steps, start});
  return *this;
}

Launch& Launch::position(std::string name, Size axis) {
  return ramp(std::move(name), resized(std::vector<Size>(shape_.size(), 0), axis, 1));
}

Launch& Launch::number(std::string name, Scalar value, DType dtype) {
  const auto argument = [dtype](auto given) -> Argument {
    if (dtype == DType::f32) return static_cast<float>(given);
    if (dtype == DType::f64) return static_cast<double>(given);
    return static_cast<Size>(given);
  };
  key_ += static_cast<char>(dtype);
  numbers_.push_back({std::move(name), dtype, std::visit(argument, value)});
  return *this;
}

Launch& Launch::depends_on(std::string_view bytes) {
  key_ += bytes;
  return *this;
}

Launch::Walk Launch::walk(AxisSet axes) const {
  const Strides& lead = operands_[0].strides;
  Axes order;
  for (Size axis = 0; axis < shape_.size(); ++axis) {
    if (!axes[axis] || shape_[axis] == 1) continue;
    const auto is_outer = [&](Size other) { return distance(lead[other]) >= distance(lead[axis]); };
    order.insert(std::ranges::count_if(order, is_outer), axis);
  }
  Walk result;
  for (const Size axis : order) {
    const auto continues = [&](const Operand& x) {
      return x.strides[result.axes[-1]] == x.strides[axis] * shape_[axis];
    };
    if (!result.axes.empty() && std::ranges::all_of(operands_, continues)) {
      result.sizes[-1] *= shape_[axis];
      result.axes[-1] = axis;
    } else {
      result.sizes.push_back(shape_[axis]);
      result.axes.push_back(axis);
    }
  }
  return result;
}

Launch::Team Launch::team(const Walk& items, const Walk& line) const {
  const auto nearest = [&](const Walk& of) {
    return distance(of.axes.empty() ? 0 : operands_[0].strides[of.axes[-1]]);
  };
  const Size group = gpu_.queue().offer().group_size;
  // Where lines lie side by side in memory, so do their threads.
  const Size spread = nearest(items) < nearest(line)
                          ? std::min({power_of_two_from(items.sizes.numel()), warp, group})
                          : 1;
  return {std::min(power_of_two_from(line.sizes.numel() / least_per_lane), group / spread), spread};
}

Size Launch::useful_parts() const {
  const Walk items = walk(~along_), line = walk(along_);
  const Size lanes = team(items, line).lanes;
  const Size groups = groups_for(items.sizes.numel() * lanes, gpu_.queue().offer().group_size);
  return std::max<Size>(std::min(line.sizes.numel() / (4 * least_per_lane * lanes),
                                 many_groups / std::max<Size>(groups, 1)),
                        1);
}

void Launch::for_each_element(Body body) {
  const Size count = shape_.numel();
  if (count == 0) return;
  integer("items", count);
  run(walk(~along_), {}, groups_for(count, gpu_.queue().offer().group_size), R"(
  const long item = (long)GROUP * GROUP_SIZE + THREAD;
  if (item >= items) return;)",
      body);
}

void Launch::for_each_line(Body body, Size parts) {
  const Walk items = walk(~along_), line = walk(along_);
  const Size count = items.sizes.numel(), length = line.sizes.numel();
  if (count == 0) return;
  const auto [lanes, spread] = team(items, line);
  integer("items", count).integer("length", length).integer("parts", parts);
  integer("share", groups_for(length, parts))
      .integer("lane_count", lanes)
      .integer("lane_gap", spread);
  run(items, line, groups_for(count * parts * lanes, gpu_.queue().offer().group_size), R"(
  const int lanes = (int)lane_count, spread = (int)lane_gap, thread = THREAD;
  const int lane = thread / spread % lanes;
  const long task = (long)GROUP * (GROUP_SIZE / lanes) + thread / (spread * lanes) * spread + thread % spread;
  const long item = task % items, part = task / items;
  const bool is_idle = part >= parts;
  const long first = part * share, last = is_idle ? 0 : first + share < length ? first + share : length;)",
      body);
}

void Launch::run(const Walk& items, const Walk& line, Size groups, std::string_view opening,
                 Body body) {
  // In the order of the parameters that `source` writes.
  pool::Vector<Argument> arguments;
  arguments.reserve(64);
  for (const Operand& x : operands_) {
    if (x.role != Role::ramp) arguments.emplace_back(&memory_of(x.tensor));
    arguments.emplace_back(x.start);
    for (const Walk* each : {&items, &line}) {
      for (const Size axis : each->axes) arguments.emplace_back(x.strides[axis]);
    }
  }
  for (const Walk* each : {&items, &line}) {
    for (Size k = 1; k < each->sizes.size(); ++k) arguments.emplace_back(each->sizes[k]);
    key_ += static_cast<char>(each->sizes.size());
  }
  for (const Number& number : numbers_) arguments.push_back(number.value);
  gpu_.allocator().with_room([&] {
    gpu_.queue().launch(
        key_, [&] { return source(items, line, opening, body); }, arguments, groups);
  });
}

}  // namespace spool::detail::gpu
