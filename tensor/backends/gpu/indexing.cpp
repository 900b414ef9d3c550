// A bad index is reported late, so each of these kernels reads zero for one, or writes nothing.

#include <fmt/format.h>

#include <spool/tensor/backends/gpu/launch.hpp>
#include <spool/tensor/layout/views.hpp>

namespace spool::detail::gpu {
namespace {

/// `table` broadcasts to `y`, but for the axis along which each index finds its way.
void gather(Gpu& gpu, const Tensor& y, const Tensor& table, const Tensor& indices, Size size,
            Size stride) {
  Launch(gpu, "gather", y.shape())
      .write("y", y)
      .read("table", table)
      .read("indices", indices)
      .integer("size", size)
      .integer("stride", stride)
      .for_each_element(R"(
  const long index = indices(0);
  set_y(0, index >= 0 && index < size ? table(index * stride) : 0);)");
}

enum class Repeats : std::uint8_t { add_up, last_wins, largest_wins };

/// Sorting brings equal indices together, and one thread takes them all in turn. So no two threads
/// write one element, and a sum is the same from run to run.
void scatter(Gpu& gpu, const Tensor& target, Size axis, const Tensor& indices, const Tensor& source,
             Repeats repeats) {
  const Size count = indices.numel();
  const Shape shape = resized(target.shape(), axis, count);
  if (shape.numel() == 0) return;
  const Tensor flat = gpu.reshaped(indices, {count}), values = gpu.reshaped(source, shape);
  Launch(gpu, "scatter", shape)
      .write("y", pinned(target, axis))
      .read("x", pinned(values, axis))
      .read("indices", pinned(flat, 0))
      .read("order", pinned(gpu.sorted_positions(flat, 0, Order::ascending, {0, count}), 0))
      .position("turn", axis)
      .integer("count", count)
      .integer("size", target.size(axis))
      .integer("y_gap", stride_of(target, axis))
      .integer("x_gap", stride_of(values, axis))
      .integer("index_gap", stride_of(flat, 0))
      .integer("adds", Size{repeats == Repeats::add_up})
      .integer("raises", Size{repeats == Repeats::largest_wins})
      .for_each_element([&] {
        return fmt::format("\n  {} total;", total_type(target.dtype())) + R"(
#define index_at(turn) indices(order(turn) * index_gap)
  const long index = index_at(turn);
  if (index < 0 || index >= size || (turn > 0 && index_at(turn - 1) == index)) return;
  total = y(index * y_gap);
  for (long next = turn; next < count && index_at(next) == index; ++next) {
    const y_type value = x(order(next) * x_gap);
    total = adds ? total + value : !raises || value > (y_type)total || value != value ? value : total;
  }
  set_y(index * y_gap, total);)";
      });
}

}  // namespace

void Gpu::check_range(std::string_view op, std::string_view what, const Tensor& indices,
                      Size size) {
  // Where no index is allowed, the CPU can say so at once.
  if (size == 0 && indices.numel() > 0) return Backend::check_range(op, what, indices, size);
  faults_.check(indices, {Size{0}, size - 1}, fmt::format("{}: the {} ", op, what),
                fmt::format(" is outside [0, {})", size));
}

Tensor Gpu::take(const Tensor& x, Size axis, const Tensor& indices) {
  const Size count = indices.numel();
  Tensor result = blank(spliced(x.shape(), axis, indices.shape()), x.dtype());
  gather(*this, reshaped(result, resized(x.shape(), axis, count)), pinned(x, axis),
         reshaped(indices, resized(std::vector<Size>(x.rank(), 1), axis, count)), x.size(axis),
         stride_of(x, axis));
  return result;
}

Tensor Gpu::gather_elements(const Tensor& x, Size axis, const Tensor& indices) {
  if (x.rank() == 0) return value_of(x);
  Tensor y = blank(indices.shape(), x.dtype());
  gather(*this, y, pinned(x, axis), indices, x.size(axis), stride_of(x, axis));
  return y;
}

void Gpu::add_at(Tensor& target, Size axis, const Tensor& indices, const Tensor& source) {
  make_writable(target);
  scatter(*this, target, axis, indices, source, Repeats::add_up);
}

void Gpu::put_rows(Tensor& target, const Tensor& indices, const Tensor& source) {
  make_writable(target);
  scatter(*this, target, 0, indices, source, Repeats::last_wins);
}

void Gpu::raise_rows(Tensor& target, const Tensor& indices, const Tensor& source) {
  make_writable(target);
  scatter(*this, target, 0, indices, source, Repeats::largest_wins);
}

Tensor Gpu::label_losses(const Tensor& log_probabilities, const Tensor& labels, Size ignored) {
  const Size classes = log_probabilities.size(-1);
  faults_.check(labels, {Size{0}, classes - 1, ignored}, "cross_entropy: the label ",
                fmt::format(" is outside [0, {})", classes));
  Tensor y = blank(labels.shape(), log_probabilities.dtype());
  Launch(*this, "cross_entropy", y.shape())
      .write("y", y)
      .read("x", selected(log_probabilities, -1, 0))
      .read("labels", labels)
      .integer("ignored", ignored)
      .integer("classes", classes)
      .integer("stride", stride_of(log_probabilities, -1))
      .for_each_element(R"(
  const long label = labels(0);
  set_y(0, label != ignored && label >= 0 && label < classes ? -x(label * stride) : 0);)");
  return y;
}

Tensor Gpu::cross_entropy_backward(const Tensor& dy, const Tensor& log_probabilities,
                                   const Tensor& labels, Size ignored) {
  const Shape column = resized(log_probabilities.shape(), -1, 1);
  Tensor dx = blank(log_probabilities.shape(), log_probabilities.dtype());
  Launch(*this, "cross_entropy_backward", dx.shape())
      .write("dx", dx)
      .read("x", log_probabilities)
      .read("dy", reshaped(dy, column))
      .read("labels", reshaped(labels, column))
      .position("own", -1)
      .integer("classes", dx.size(-1))
      .integer("ignored", ignored)
      .for_each_element(R"(
  const long label = labels(0);
  const bool counts = label != ignored && label >= 0 && label < classes;
  set_dx(0, !counts ? 0 : dy(0) * (exp(x(0)) - (own == label ? 1 : 0)));)");
  return dx;
}

}  // namespace spool::detail::gpu
