
#include <mutex>

#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/detail/job.hpp>
#include <spool/tensor/primitives/primitives.hpp>
#include <spool/tensor/primitives/sampling.hpp>
#include <spool/tensor/random.hpp>

namespace spool {

using detail::fail;
using detail::require_floating;

namespace {

constinit std::mutex seeding;
constinit std::uint64_t next_threads_seed = 0;

/// Large odd steps, so that a derived seed is none that anybody would choose.
constexpr std::uint64_t seed_step_for_threads = 0xd1342543de82ef95,
                        seed_step_for_ranks = 0xaf251af3b0f025b5;

Generator for_new_thread() {
  const std::scoped_lock lock(seeding);
  return Generator(std::exchange(next_threads_seed, next_threads_seed + seed_step_for_threads));
}

}  // namespace

constinit detail::Job detail::job;

Generator& default_generator() {
  thread_local Generator generator = for_new_thread();
  return generator;
}

void manual_seed(std::uint64_t seed) {
  default_generator() = Generator(seed);
  const std::scoped_lock lock(seeding);
  next_threads_seed = seed + seed_step_for_threads;
}

Generator detail::for_dropout(const Generator& generator) {
  if (job.rank == 0 || &generator != &default_generator()) return generator;
  return Generator(generator.seed() + job.rank * seed_step_for_ranks, generator.position());
}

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
