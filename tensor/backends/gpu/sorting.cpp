// A stable merge sort, in which each thread finds the place of one element.

#include <spool/tensor/backends/gpu/launch.hpp>

namespace spool::detail::gpu {
namespace {

/// Runs of this length are sorted by counting, in one launch.
constexpr Size first_run = 64;

/// Whether the element at one position goes before that at another.
constexpr std::string_view precedes = R"(
#define is_below(a, b) ((a) < (b) || ((a) == (a) && (b) != (b)))
#define wins(a, b) (descends ? is_below(b, a) : is_below(a, b))
#define precedes(i, j) \
  (wins(x((i) * x_gap), x((j) * x_gap)) || ((i) < (j) && !wins(x((j) * x_gap), x((i) * x_gap))))
  const long start = own / run * run;)";

}  // namespace

Tensor Gpu::sorted_positions(const Tensor& x, Size axis, Order order, Ranks ranks) {
  if (x.rank() == 0) return filled({}, Size{0}, DType::i64);
  const Size length = x.size(axis);
  const auto pass = [&](std::string_view name, const Tensor& y, Size run) {
    Launch launch(*this, name, x.shape());
    launch.ramp("in_row_major_order", row_major_strides(x.shape()))
        .write("y", pinned(y, axis))
        .read("x", pinned(x, axis))
        .position("own", axis)
        .integer("x_gap", stride_of(x, axis))
        .integer("gap", stride_of(y, axis))
        .integer("size", length)
        .integer("run", run)
        .integer("descends", Size{order == Order::descending});
    return launch;
  };
  Tensor sorted = blank(x.shape(), DType::i64);
  pass("sort", sorted, first_run).for_each_element([] {
    return std::string(precedes) + R"(
  long place = start;
  for (long other = start; other < start + run && other < size; ++other)
    place += precedes(other, own) ? 1 : 0;
  set_y(place * gap, own);)";
  });
  for (Size run = first_run; run < length; run *= 2) {
    const Tensor runs = std::exchange(sorted, blank(x.shape(), DType::i64));
    pass("merge", sorted, run).read("runs", pinned(runs, axis)).for_each_element([] {
      return std::string(precedes) + R"(
  const long mine = runs(own * gap), partner = start ^ run;
  long low = partner, high = partner + run < size ? partner + run : size;
  while (low < high) {
    const long middle = (low + high) / 2, other = runs(middle * gap);
    if (precedes(other, mine)) low = middle + 1; else high = middle;
  }
  set_y(((start & ~run) + (own - start) + (low - partner)) * gap, mine);)";
    });
  }
  return ranks.count == length ? sorted
                               : cast(sliced(sorted, {axis, ranks.first, ranks.count}), DType::i64);
}

}  // namespace spool::detail::gpu
