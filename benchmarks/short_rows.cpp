// What an element costs in rows of 2 to 15, over its cost in `x * row` with rows of 64, on one
// thread. Exits with 1 if the limit is missed.

#include <fmt/format.h>

#include <spool/spool.hpp>

#include "computed.hpp"
#include "timing.hpp"

using namespace spool;

namespace {

constexpr double limit = 4;

struct Rows {
  Rows(Size elements, Size length, DType dtype)
      : x(randn({elements / length, length}, dtype)),
        row(randn({length}, dtype)),
        column(randn({elements / length, 1}, dtype)) {}

  Tensor x, row, column;
};

using Op = Tensor (*)(const Rows&);

constexpr std::array<std::pair<const char*, Op>, 3> ops{
    {{"x * row", [](const Rows& r) { return r.x * r.row; }},
     {"x * column", [](const Rows& r) { return r.x * r.column; }},
     {"sum(x, -1)", [](const Rows& r) { return sum(r.x, -1); }}}};

/// The two sides take turns, so that a slow spell of the machine falls on both.
double relative_cost(Op op, const Rows& rows, const Rows& long_rows) {
  const auto each = [](Op timed, const Rows& data) {
    const auto ten_times = [&] {
      for (int i = 0; i < 10; ++i) computed(timed(data));
    };
    return microseconds(ten_times) / static_cast<double>(data.x.numel());
  };
  double own = HUGE_VAL, usual = HUGE_VAL;
  for (int round = 0; round < 20; ++round) {
    own = std::min(own, each(op, rows));
    usual = std::min(usual, each(ops[0].second, long_rows));
  }
  return own / usual;
}

}  // namespace

int main() {
  set_num_threads(1);
  fmt::print("| op | dtype | elements | highest ratio | at length |\n|---|---|--:|--:|--:|\n");
  bool all_met = true;
  for (const auto& [name, op] : ops) {
    for (const DType dtype : {DType::f32, DType::f64}) {
      for (const Size elements : {1 << 12, 1 << 16, 1 << 20}) {
        const Rows long_rows(elements, 64, dtype);
        std::pair<double, Size> worst;
        for (Size length = 2; length < 16; ++length)
          worst =
              std::max(worst, {relative_cost(op, {elements, length, dtype}, long_rows), length});
        fmt::print("| `{}` | {} | {} | {:.2f}{} | {} |\n", name, to_string(dtype), elements,
                   worst.first, worst.first <= limit ? "" : ", missed", worst.second);
        all_met &= worst.first <= limit;
      }
    }
  }
  return all_met ? 0 : 1;
}
