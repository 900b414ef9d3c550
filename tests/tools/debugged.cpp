// The program that in_gdb.py looks into.

#include <spool/spool.hpp>

using namespace spool;

[[gnu::noinline]] void look(const Tensor& argument) { static_cast<void>(argument.defined()); }

int main() {
  const DefaultDevice on_cpu(Device::cpu());
  const Tensor table = reshape(arange(12), {3, 4}), column = transpose(table)[1], none;
  const Tensor halves = to(tensor({0.5, -2.0}), DType::bf16), flags = tensor({true, false});
  const Tensor empty = zeros({0, 3}), leaf = track(tensor({1.0, 2.0}));
  const Tensor doubled =
      record("twice", 2 * detach(leaf), wrt(leaf, [](const Tensor& dy) { return 2 * dy; }));
  const Tensor elsewhere = to(table, Device::reference());
  const Parameter weight(full({2}, 0.25)), absent;
  const nn::Buffer count(tensor(7));
  const nn::Linear lazy(nn::infer, 3);
  [[maybe_unused]] const Shape shape{2, 3};
  [[maybe_unused]] const Device device = elsewhere.device();
  look(doubled);
  vmap([](const Tensor& row) {
    look(row);
    return row;
  })(table);
}
