// Shares a kernel's work among threads, and gathers its arguments.

#include <bit>

#include <spool/tensor/backends/gpu/launch.hpp>
#include <spool/tensor/layout/views.hpp>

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

/// The `magic` and the `shift` with which prelude.hpp divides by `divisor`.
std::array<Size, 2> reciprocal_of(Size divisor) {
  __extension__ using Wide = unsigned __int128;
  const auto shift = static_cast<Size>(std::bit_width(std::uint64_t(divisor - 1)));
  return {static_cast<Size>((((Wide{1} << shift) - divisor) << 64) / divisor), shift};
}

/// An axis that repeats its elements counts as the outermost.
std::uint64_t distance(Size stride) { return stride - 1; }

}  // namespace

Tensor pinned(const Tensor& x, Size axis) {
  return layout::view(x, resized(x.shape(), axis, 1), array_of(x).strides());
}

Launch::Launch(Gpu& gpu, std::string_view name, const Shape& shape, AxisSet along)
    : gpu_(gpu), name_(name), shape_(shape), along_(along) {
  key_.reserve(255);
  operands_.reserve(4);
  numbers_.reserve(8);
  key_ = name;
}

Launch& Launch::add(Name name, Role role, const Tensor& x) {
  operands_.push_back(
      {name, role, value_of(x), layout::broadcast_strides(x, shape_), array_of(x).start()});
  return depends_on(static_cast<char>(x.dtype()));
}

Launch& Launch::read(Name name, const Tensor& x) { return add(name, Role::read, x); }

Launch& Launch::write(Name name, const Tensor& x) { return add(name, Role::written, x); }

Launch& Launch::ramp(Name name, const Strides& steps, Size start) {
  operands_.push_back({name, Role::ramp, {}, steps, start});
  return *this;
}

Launch& Launch::position(Name name, Size axis) {
  return ramp(name, resized(std::vector<Size>(shape_.size(), 0), axis, 1));
}

Launch& Launch::number(Name name, Scalar value, DType dtype) {
  const auto argument = [dtype](auto given) -> Argument {
    if (dtype == DType::f32) return static_cast<float>(given);
    if (dtype == DType::f64) return static_cast<double>(given);
    return static_cast<Size>(given);
  };
  numbers_.push_back({name, dtype, std::visit(argument, value)});
  return depends_on(static_cast<char>(dtype));
}

Launch& Launch::divisor(Name name, Size value, Size largest) {
  largest_counter_ = std::max({largest_counter_, value, largest});
  divisors_.push_back({name, value});
  return *this;
}

Launch& Launch::depends_on(std::span<const std::byte> bytes) {
  key_.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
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
    result.count *= shape_[axis];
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
  const Size spread =
      nearest(items) < nearest(line) ? std::min({power_of_two_from(items.count), warp, group}) : 1;
  return {std::min(power_of_two_from(line.count / least_per_lane), group / spread), spread};
}

Size Launch::useful_parts() const {
  const Walk items = walk(~along_), line = walk(along_);
  const Size lanes = team(items, line).lanes;
  const Size groups = groups_for(items.count * lanes, gpu_.queue().offer().group_size);
  return std::max<Size>(
      std::min(line.count / (4 * least_per_lane * lanes), many_groups / std::max<Size>(groups, 1)),
      1);
}

void Launch::for_each_element(Body body) {
  const Walk items = walk(~along_);
  if (items.count == 0) return;
  integer("items", items.count);
  run(items, {}, items.count, R"(
  const counter item = (counter)GROUP * GROUP_SIZE + THREAD;
  if (item >= (counter)items) return;)",
      body);
}

void Launch::pointwise(Body body) {
  is_pointwise_ = true;
  for_each_element(body);
}

void Launch::for_each_line(Body body, Size parts) {
  const Walk items = walk(~along_), line = walk(along_);
  if (items.count == 0) return;
  const auto [lanes, spread] = team(items, line);
  const auto bits = [](Size power) { return Size{std::countr_zero(std::uint64_t(power))}; };
  divisor("items", items.count, line.count).integer("length", line.count).integer("parts", parts);
  integer("share", groups_for(line.count, parts));
  integer("lane_bits", bits(lanes)).integer("spread_bits", bits(spread));
  run(items, line, items.count * parts * lanes, R"(
  const int thread = THREAD, lanes = 1 << (int)lane_bits, spread = 1 << (int)spread_bits;
  const int lane = thread >> (int)spread_bits & (lanes - 1);
  const counter task = (counter)GROUP * (GROUP_SIZE >> (int)lane_bits) +
                       (thread >> (int)lane_bits & -spread) + (thread & (spread - 1));
  const counter item = modulo_items(task), part = over_items(task);
  const bool is_idle = part >= (counter)parts;
  const counter first = is_idle ? 0 : part * (counter)share;
  const counter last = is_idle ? 0 : min(first + (counter)share, (counter)length);)",
      body);
}

Access Launch::access_to(const Operand& x, const Walk& items) const {
  bool is_in_order = is_pointwise_;
  for (Size k = items.axes.size(), inner = 1; k-- > 0; inner *= items.sizes[k])
    is_in_order &= x.strides[items.axes[k]] == inner;
  Access access{&memory_of(x.tensor), x.role == Role::written, {}};
  if (is_in_order) access.in_order = {x.start, item_size(x.tensor.dtype())};
  return access;
}

void Launch::run(const Walk& items, const Walk& line, Size threads, std::string_view opening,
                 Body body) {
  for (const auto& [walk, stem] : {std::pair(&items, "item_size"), {&line, "line_size"}}) {
    for (Size k = 1; k < walk->sizes.size(); ++k)
      divisor(Name(stem, k), std::max<Size>(walk->sizes[k], 1), walk->count);
    depends_on(static_cast<char>(walk->sizes.size()));
  }
  largest_counter_ = std::max(largest_counter_, threads);
  depends_on(needs_long_counters() ? 'l' : 'i');

  // In the order of the parameters that `routine` writes.
  pool::Vector<Argument> arguments;
  pool::Vector<Access> accesses;
  arguments.reserve(64);
  accesses.reserve(operands_.size());
  for (const Operand& x : operands_) {
    if (x.role != Role::ramp)
      arguments.emplace_back(accesses.emplace_back(access_to(x, items)).memory);
    arguments.emplace_back(x.start);
    for (const Walk* each : {&items, &line}) {
      for (const Size axis : each->axes) arguments.emplace_back(x.strides[axis]);
    }
  }
  for (const Divisor& divisor : divisors_) {
    const auto [magic, shift] = reciprocal_of(divisor.value);
    arguments.insert(arguments.end(), {divisor.value, magic, shift});
  }
  for (const Number& number : numbers_) arguments.push_back(number.value);

  const Call call{arguments, accesses, groups_for(threads, gpu_.queue().offer().group_size)};
  gpu_.allocator().with_room([&] {
    gpu_.queue().launch(key_, [&] { return routine(items, line, opening, body); }, call);
  });
}

}  // namespace spool::detail::gpu
