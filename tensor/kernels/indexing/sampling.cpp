#include <algorithm>
#include <cmath>
#include <numeric>

#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/kernels/indexing/sampling.hpp>
#include <spool/tensor/kernels/pointwise/copy.hpp>

namespace spool::kernels {
namespace {

/// A stretch of a generator's stream, in which any number can be read at once: SplitMix64.
class Stream {
 public:
  Stream(Generator& generator, Size count)
      : start_(scramble(generator.seed() + stride) + generator.position() * stride) {
    detail::skip(generator, count);
  }

  std::uint64_t bits(Size i) const { return scramble(start_ + i * stride); }

  /// In [0, 1), with every digit of `T` random.
  template <class T = double>
  T uniform(Size i) const {
    constexpr int digits = std::numeric_limits<T>::digits;
    return static_cast<T>(static_cast<Size>(bits(i) >> (64 - digits))) /
           static_cast<T>(Size{1} << digits);
  }

  std::uint64_t below(Size i, std::uint64_t bound) const {
    return static_cast<std::uint64_t>((__uint128_t{bits(i)} * bound) >> 64);
  }

 private:
  static constexpr std::uint64_t stride = 0x9e3779b97f4a7c15;

  static std::uint64_t scramble(std::uint64_t z) {
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }

  std::uint64_t start_;
};

/// Checks a row of weights, and returns how many are positive.
Size count_candidates(std::span<const double> weights) {
  for (const double weight : weights) {
    if (!(weight >= 0) || std::isinf(weight)) {
      detail::fail("multinomial: a weight is {}; each must be finite and not negative", weight);
    }
  }
  return std::ranges::count_if(weights, [](double weight) { return weight > 0; });
}

void draw_with_replacement(std::span<const double> weights, std::span<Size> drawn,
                           Generator& generator) {
  const Stream stream(generator, std::ssize(drawn));
  std::vector<double> totals(weights.size());
  std::partial_sum(weights.begin(), weights.end(), totals.begin());
  for (Size i = 0; i < std::ssize(drawn); ++i) {
    const double point = (1 - stream.uniform(i)) * totals.back();
    drawn[i] = std::ranges::lower_bound(totals, point) - totals.begin();
  }
}

/// Each class gets an exponential waiting time at its own rate, and the earliest ones win.
void draw_without_replacement(std::span<const double> weights, std::span<Size> drawn,
                              Generator& generator) {
  const Stream stream(generator, std::ssize(weights));
  std::vector<std::pair<double, Size>> arrivals;
  for (Size i = 0; i < std::ssize(weights); ++i) {
    if (weights[i] > 0) arrivals.emplace_back(-std::log1p(-stream.uniform(i)) / weights[i], i);
  }
  std::ranges::partial_sort(arrivals, arrivals.begin() + std::ssize(drawn));
  for (std::size_t i = 0; i < drawn.size(); ++i) drawn[i] = arrivals[i].second;
}

Tensor drawn_by(const detail::Draw& draw, detail::Draw::Uniform /*law*/, const Stream& stream) {
  return with_float(draw.dtype, [&]<class T>(T) {
    return generate<T>(draw.shape, [=](Size i) { return stream.uniform<T>(i); });
  });
}

Tensor drawn_by(const detail::Draw& draw, detail::Draw::Integers law, const Stream& stream) {
  const std::uint64_t count = static_cast<std::uint64_t>(law.high) - law.low;
  return generate<Size>(
      draw.shape, [=](Size i) { return static_cast<Size>(law.low + stream.below(i, count)); });
}

Tensor drawn_by(const detail::Draw& draw, detail::Draw::DropoutMask law, const Stream& /*stream*/) {
  Tensor mask = uninitialized(draw.shape, draw.dtype);
  with_float(draw.dtype, [&]<class T>(T) {
    parallel_for(mask.numel(), 2, [&](Size begin, Size end) {
      write_dropout_mask(draw.generator, begin, law.p,
                         std::span(writable<T>(mask) + begin, end - begin));
    });
  });
  return mask;
}

}  // namespace

Tensor drawn(const detail::Draw& draw) {
  Generator generator = draw.generator;
  const Stream stream(generator, 0);
  return std::visit([&](auto law) { return drawn_by(draw, law, stream); }, draw.law);
}

Tensor draw_permutation(Size count, Generator& generator) {
  Tensor result = counted(count);
  const Stream stream(generator, count);
  auto* order = writable<Size>(result);
  for (Size i = 1; i < count; ++i) std::swap(order[i], order[stream.below(i, i + 1)]);
  return result;
}

Tensor draw_bernoulli(const Tensor& probabilities, Generator& generator) {
  const Tensor chances = packed(converted(probabilities, DType::f64));
  const Stream stream(generator, chances.numel());
  const auto draw = [&](Size i) {
    const double p = elements<double>(chances)[i];
    if (!(p >= 0 && p <= 1)) detail::fail("bernoulli: the probability {} is outside [0, 1]", p);
    return stream.uniform(i) < p;
  };
  return converted(generate<bool>(chances.shape(), draw), probabilities.dtype());
}

Tensor draw_classes(const Tensor& weights, Size count, bool replacement, Generator& generator) {
  const Tensor table = packed(converted(weights, DType::f64));
  Shape shape = table.shape();
  const Size classes = std::exchange(shape[-1], count);
  Tensor result = uninitialized(shape, DType::i64);
  for (Size row = 0; row * count < result.numel(); ++row) {
    const std::span row_weights(elements<double>(table) + row * classes, classes);
    const Size candidates = count_candidates(row_weights);
    if (candidates < (replacement ? 1 : count)) {
      detail::fail("multinomial: cannot draw {} samples {} replacement from {} positive weights",
                   count, replacement ? "with" : "without", candidates);
    }
    const std::span drawn(writable<Size>(result) + row * count, count);
    (replacement ? draw_with_replacement : draw_without_replacement)(row_weights, drawn, generator);
  }
  return result;
}

template <class T>
void write_dropout_mask(Generator generator, Size first, double p, std::span<T> mask) {
  const Stream stream(generator, 0);
  const auto threshold = static_cast<std::uint64_t>(std::ldexp(p, 32));
  const auto kept = static_cast<T>(p < 1 ? 1 / (1 - p) : 0);
  for (Size i = 0; i < std::ssize(mask); ++i)
    mask[i] = kept * static_cast<T>((stream.bits(first + i) >> 32) >= threshold);
}

template void write_dropout_mask(Generator, Size, double, std::span<float>);
template void write_dropout_mask(Generator, Size, double, std::span<double>);

}  // namespace spool::kernels
