#pragma once

#include <algorithm>
#include <bitset>
#include <variant>

#include <spool/tensor/random.hpp>

/// What the primitives take and give, besides tensors.
namespace spool::detail {

/// A number that keeps an integer exact.
using Scalar = std::variant<double, Size>;

/// The positions `start, start + step, ...` on one axis.
struct Range {
  Size axis;
  Size start;
  Size count;
  Size step = 1;
};

/// Some elements of a dense tensor, as a view would show them.
struct Region {
  Shape shape;
  Strides strides;
  Size start;
};

using AxisSet = std::bitset<Shape::max_rank>;

enum class Reducer : std::uint8_t { sum, maximum, minimum };

enum class Order : std::uint8_t { ascending, descending };

/// Some places in a sorted line.
struct Ranks {
  Size first, count;
};

enum class WeightLayout : std::uint8_t { in_by_out, out_by_in };

/// One random number for each element. Element `i` comes from the 64 bits that SplitMix64 gives at
/// the generator's position plus `i`.
struct Draw {
  /// In [0, 1), from as many of the top bits as the float has digits.
  struct Uniform {};
  /// The bits, as a fraction, of the way from `low` to `high`.
  struct Integers {
    Size low, high;
  };
  /// 0 if the top 32 bits, as a fraction, are below `p`, and otherwise `1 / (1 - p)`.
  struct DropoutMask {
    double p;
  };

  Generator generator;
  Shape shape;
  DType dtype;
  std::variant<Uniform, Integers, DropoutMask> law;
};

inline void skip(Generator& generator, Size count) {
  generator = Generator(generator.seed(), generator.position() + count);
}

/// How a window slides along one axis. Positions outside the input are padding.
struct Slide {
  Size input;
  Size output;
  Size kernel;
  Size stride;
  Size padding;
  Size dilation;

  /// The input position that a tap of the kernel reads for an output position.
  Size source(Size position, Size tap) const {
    return position * stride - padding + tap * dilation;
  }

  /// The first input position that a window reads; past the input if it reads only padding.
  Size first_inside(Size position) const {
    const Size tap = (std::max<Size>(-source(position, 0), 0) + dilation - 1) / dilation;
    return tap < kernel ? source(position, tap) : input;
  }

  /// The output positions, as [first, last), for which a tap reads the input and not padding.
  std::pair<Size, Size> inside(Size tap) const {
    const auto reaching = [&](Size bound) {
      return std::min((std::max<Size>(bound - source(0, tap), 0) + stride - 1) / stride, output);
    };
    return {reaching(0), reaching(input)};
  }
};

struct Window {
  Slide rows;
  Slide columns;
  Size groups = 1;
  /// Some taps of the filters are zero. Those must pass nothing, not even rounding errors.
  bool has_masked_taps = false;
};

/// A float counts the taps of a window exactly up to here.
inline constexpr Size most_pooled_taps = Size{1} << 24;

struct Maxima {
  Tensor values;
  /// Which tap of its window each is: the first of a tie, or a NaN. Only the backend that made it
  /// knows its layout.
  Tensor winners;
};

struct Normalized {
  Tensor value;
  /// `[..., 1]`: one over each row's standard deviation.
  Tensor scale;
};

/// Both are `[channels]`, in the device's widest float.
struct ChannelMeans {
  Tensor of_first;
  Tensor of_products;
};

/// `dropout(softmax(query * keyᵀ + mask)) * value`.
/// The tensors have one float dtype, but for a boolean mask, and broadcast to `batch`.
struct Attention {
  Tensor query, key, value;
  /// Undefined, or of rank 2 or more.
  Tensor mask;
  Shape batch;
  /// Query `i` sees the keys up to `i + horizon`.
  Size horizon;
  double dropout;
  /// As it stands before it draws a dropout mask for all of `[batch..., queries, keys]`.
  Generator generator;
};

struct Attended {
  Tensor output;
  /// Only the CPU keeps these, `[batch..., queries, 2]`: each row's largest score, and one over its
  /// sum of exponentials. As one logarithm, the second would be lost beside a score of -1e9.
  Tensor statistics;
};

/// Each keeps all of the batch's axes.
struct AttentionGradients {
  Tensor query, key, value, mask;
};

}  // namespace spool::detail
