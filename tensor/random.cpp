#include <atomic>

#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/primitives/primitives.hpp>
#include <spool/tensor/primitives/sampling.hpp>
#include <spool/tensor/random.hpp>

namespace spool {

using detail::fail;
using detail::require_floating;

Generator& default_generator() {
  // Unseeded threads start far apart in one stream.
  constinit static std::atomic<std::uint64_t> threads{0};
  thread_local Generator generator(0, threads++ << 48);
  return generator;
}

void manual_seed(std::uint64_t seed) { default_generator() = Generator(seed); }

Tensor rand(const Shape& shape, DType dtype, Generator& generator) {
  require_floating("rand", dtype);
  return primitives::draw_uniform(shape, dtype, generator);
}

Tensor rand(const Shape& shape, Generator& generator) {
  return rand(shape, default_dtype(), generator);
}

Tensor randn(const Shape& shape, DType dtype, Generator& generator) {
  require_floating("randn", dtype);
  return primitives::draw_normal(shape, dtype, generator);
}

Tensor randn(const Shape& shape, Generator& generator) {
  return randn(shape, default_dtype(), generator);
}

Tensor rand_like(const Tensor& x, Generator& generator) {
  const DefaultDevice beside(x.device());
  return rand(x.shape(), x.dtype(), generator);
}

Tensor randn_like(const Tensor& x, Generator& generator) {
  const DefaultDevice beside(x.device());
  return randn(x.shape(), x.dtype(), generator);
}

Tensor randint(Size low, Size high, const Shape& shape, Generator& generator) {
  if (low >= high) fail("randint: the range [{}, {}) is empty", low, high);
  return primitives::draw(default_device(), shape, DType::i64, detail::Draw::Integers{low, high},
                          generator);
}

Tensor randint(Size high, const Shape& shape, Generator& generator) {
  return randint(0, high, shape, generator);
}

Tensor randperm(Size count, Generator& generator) {
  if (count < 0) fail("randperm: the count is {}; it must not be negative", count);
  return detail::drawn_for_each({count}, [&](const Shape& whole) {
    std::vector<Tensor> orders;
    while (std::ssize(orders) * count < whole.numel())
      orders.push_back(kernels::draw_permutation(count, generator));
    const Tensor all =
        orders.empty() ? kernels::counted(0) : kernels::joined(orders, 0, {whole.numel()});
    return detail::moved(kernels::reshaped(all, whole), default_device());
  });
}

Tensor bernoulli(const Tensor& probabilities, Generator& generator) {
  require_floating("bernoulli", probabilities.dtype());
  return primitives::draw_bernoulli(detail::lifted_for_draws(probabilities), generator);
}

Tensor multinomial(const Tensor& weights, Size count, const MultinomialOptions& options,
                   Generator& generator) {
  require_floating("multinomial", weights.dtype());
  if (weights.rank() == 0 || count < 0) {
    fail("multinomial: cannot draw {} samples from weights of shape {}", count, weights.shape());
  }
  return primitives::draw_classes(detail::lifted_for_draws(weights), count, options.replacement,
                                  generator);
}

Tensor detail::uniform_between(double low, double high, const Shape& shape, DType dtype) {
  return primitives::draw_uniform(shape, dtype, default_generator(), {high - low, low});
}

Tensor detail::normal_around(double mean, double deviation, const Shape& shape, DType dtype) {
  return primitives::draw_normal(shape, dtype, default_generator(), {deviation, mean});
}

}  // namespace spool
