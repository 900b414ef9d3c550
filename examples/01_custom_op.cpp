// A new op is its value, and one backward function for each input.

#include <spool/autograd/xtensor.hpp>
#include <spool/spool.hpp>

using namespace spool;

namespace {

Tensor hypotenuse(const Tensor& a, const Tensor& b) {
  const Tensor value =
      map_xtensor([](const auto& x, const auto& y) { return xt::sqrt(x * x + y * y); }, a, b);
  return record("hypotenuse", value,
                wrt(a, [a](const Tensor& dy, const Tensor& y) { return dy * a / y; }),
                wrt(b, [b](const Tensor& dy, const Tensor& y) { return dy * b / y; }));
}

}  // namespace

int main() {
  std::cout << hypotenuse(tensor({3.0, 5.0}), tensor({4.0, 12.0})) << '\n';
  // The sweep undoes the broadcast, and backward functions made of ops have derivatives of their
  // own.
  const GradcheckResult result = gradcheck({.order = 2}, hypotenuse, randn({4, 3}), randn({3}));
  std::cout << result;
  return result ? 0 : 1;
}
