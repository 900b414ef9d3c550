// Whatever flags this project builds with, the library's arithmetic is IEEE's. Prints which build
// of it was loaded. Results are compared as text, which no flag can change.

#include <sstream>

#include <spool/spool.hpp>

using namespace spool;

namespace {

bool all_right = true;

void expect(const Tensor& x, const std::string& wanted) {
  std::ostringstream got;
  got << x.item();
  if (got.str() == wanted) return;
  std::cerr << "got " << got.str() << ", not " << wanted << '\n';
  all_right = false;
}

}  // namespace

int main() {
  std::cout << build_info() << '\n';
  const Tensor one = ones({}), zero = zeros({});
  expect(exp(one), "2.71828");
  expect(tanh(one), "0.761594");
  expect(1 / -zero, "-inf");
  expect(isnan(zero / zero), "1");
  expect(isnan(amax(stack({one, zero / zero}))), "1");
  expect(sum(softmax(log(zeros({3})))), "0");
  expect(linear(arange(16.0), eye(16))[2], "2");
  try {
    matmul(ones({2, 3}), ones({2, 3}));
  } catch (const Error&) {
    return all_right ? 0 : 1;
  }
  return 1;
}
