#pragma once

#include <cstdint>

#include <spool/tensor/tensor.hpp>

/// Random tensors, on the default device.
namespace spool {

/// A stream of random numbers. The nth is a function of the seed and n alone, so these two
/// numbers are its whole state, and the thread count changes nothing.
class Generator {
 public:
  constexpr explicit Generator(std::uint64_t seed = 0, std::uint64_t position = 0)
      : seed_(seed), position_(position) {}

  /// What it was made with.
  std::uint64_t seed() const { return seed_; }
  /// How many numbers it has given.
  std::uint64_t position() const { return position_; }

  /// Whether they will give the same numbers.
  bool operator==(const Generator&) const = default;

 private:
  std::uint64_t seed_;
  std::uint64_t position_;
};

/// This thread's generator. A new thread's follows from the latest `manual_seed`, and from how many
/// threads have begun to draw since then, so that each draws other numbers.
Generator& default_generator();

/// Restarts this thread's generator, and seeds the threads that have yet to draw.
void manual_seed(std::uint64_t seed);

/// Uniform in [0, 1).
Tensor rand(const Shape& shape, DType dtype = default_dtype(),
            Generator& generator = default_generator());
Tensor rand(const Shape& shape, Generator& generator);

/// Normal, with mean 0 and variance 1.
Tensor randn(const Shape& shape, DType dtype = default_dtype(),
             Generator& generator = default_generator());
Tensor randn(const Shape& shape, Generator& generator);

/// `rand`, in the shape and dtype of `x`, and on its device.
Tensor rand_like(const Tensor& x, Generator& generator = default_generator());
/// `randn`, likewise.
Tensor randn_like(const Tensor& x, Generator& generator = default_generator());

/// Uniform i64 in [low, high), or in [0, high).
Tensor randint(Size low, Size high, const Shape& shape, Generator& generator = default_generator());
Tensor randint(Size high, const Shape& shape, Generator& generator = default_generator());

/// The integers below `count`, shuffled.
Tensor randperm(Size count, Generator& generator = default_generator());

/// 1 with each of the given probabilities and 0 otherwise, in their shape and dtype.
Tensor bernoulli(const Tensor& probabilities, Generator& generator = default_generator());

/// For `multinomial`.
struct MultinomialOptions {
  /// Whether a class may be drawn more than once.
  bool replacement = false;
};

/// `[..., count]` indices, drawn in proportion to `[..., classes]` weights.
Tensor multinomial(const Tensor& weights, Size count, const MultinomialOptions& options = {},
                   Generator& generator = default_generator());

namespace detail {
/// As `rand` and `randn` scaled and shifted, in no more memory than the result.
Tensor uniform_between(double low, double high, const Shape& shape, DType dtype);
Tensor normal_around(double mean, double deviation, const Shape& shape, DType dtype);
}  // namespace detail

}  // namespace spool
