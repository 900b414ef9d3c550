#include <cmath>
#include <numeric>

#include <spool/tensor/kernels/convolution/resampling.hpp>
#include <spool/tensor/kernels/parallel.hpp>
#include <spool/tensor/kernels/pointwise/copy.hpp>

namespace spool::kernels {
namespace {

/// The positions of one adaptive window on an axis.
struct Stretch {
  Size length() const { return end - begin; }

  Size begin, end;
};

/// The windows of `[planes, depth, height, width]`. A band is those that differ only in their
/// columns.
class AdaptiveWindows {
 public:
  AdaptiveWindows(const Shape& from, const Shape& to) : from_(from), to_(to) {
    for (Size axis = 1; axis < 4; ++axis) {
      for (Size k = 0; k < to[axis]; ++k)
        stretches_[axis - 1].push_back(
            {k * from[axis] / to[axis], divide_up((k + 1) * from[axis], to[axis])});
    }
  }

  std::span<const Stretch> columns() const { return stretches_[2]; }

  /// Calls `body(the plane's offset, the offsets of the band's rows in it, the band's offset)`.
  void for_each_band(const auto& body) const {
    const Size plane_size = from_[1] * from_[2] * from_[3], windows = to_[1] * to_[2] * to_[3];
    parallel_for(from_[0], plane_size + windows, [&](Size begin, Size end) {
      detail::pool::Vector<Size> rows;
      for (Size band = 0; band < to_[1] * to_[2]; ++band) {
        const Stretch deep = stretches_[0][band / to_[2]], high = stretches_[1][band % to_[2]];
        rows.clear();
        for (Size d = deep.begin; d < deep.end; ++d) {
          for (Size h = high.begin; h < high.end; ++h)
            rows.push_back((d * from_[2] + h) * from_[3]);
        }
        for (Size plane = begin; plane < end; ++plane)
          body(plane * plane_size, std::span<const Size>(rows), plane * windows + band * to_[3]);
      }
    });
  }

 private:
  Shape from_, to_;
  std::array<detail::pool::Vector<Stretch>, 3> stretches_;
};

/// The two pixels around each of some points on one axis. One that lies outside is moved in, with a
/// weight and a slope of zero.
template <class T>
struct Neighbours {
  Neighbours(const T* points, Size count, Size size, Size stride)
      : storage(4 * count), places(2 * count) {
    const auto last = static_cast<T>(size - 1);
    for (const Size side : {0, 1}) {
      T* __restrict weights = weight[side] = &storage[side * count];
      T* __restrict slopes = slope[side] = &storage[(2 + side) * count];
      std::int32_t* __restrict offsets = offset[side] = &places[side * count];
      for (Size i = 0; i < count; ++i) {
        const T point = std::min(std::max(points[i], T{-2}), last + 2);
        const auto whole = static_cast<std::int32_t>(point),
                   below = whole - (static_cast<T>(whole) > point ? 1 : 0);
        const auto place = below + static_cast<std::int32_t>(side);
        const auto kept = std::min(std::max(place, 0), static_cast<std::int32_t>(size - 1));
        const auto is_inside = static_cast<T>(kept == place ? 1 : 0);
        const T past = point - static_cast<T>(below);
        weights[i] = is_inside * (side == 0 ? 1 - past : past);
        slopes[i] = is_inside * (side == 0 ? -1 : 1);
        offsets[i] = kept * static_cast<std::int32_t>(stride);
      }
    }
  }

  Scratch<T> storage;
  Scratch<std::int32_t> places;
  std::array<T*, 2> weight, slope;
  std::array<std::int32_t*, 2> offset;
};

/// Calls `body(up and down, left and right, count, the points' offset, the plane's, the results')`
/// for each channel of each image, on a few hundred points at a time.
template <class T>
void for_each_sampled_plane(const Tensor& x, const Tensor& rows, const Tensor& columns,
                            const auto& body) {
  constexpr Size block = 512;
  const Tensor down = packed(rows), across = packed(columns);
  const Size channels = x.size(1), height = x.size(2), width = x.size(3), points = rows.size(1);
  parallel_for(x.size(0), 8 * channels * points, [&](Size begin, Size end) {
    for (Size image = begin; image < end; ++image) {
      for (Size done = 0; done < points; done += block) {
        const Size count = std::min(block, points - done), first = image * points + done;
        const Neighbours<T> v(elements<T>(down) + first, count, height, width),
            h(elements<T>(across) + first, count, width, 1);
        for (Size plane = image * channels; plane < (image + 1) * channels; ++plane)
          body(v, h, count, first, plane * height * width, plane * points + done);
      }
    }
  });
}

}  // namespace

Tensor adaptive_means(const Tensor& x, const Shape& shape) {
  const Tensor planes = packed(x);
  const AdaptiveWindows windows(x.shape(), shape);
  const Size width = x.size(3);
  Tensor result = uninitialized(shape, x.dtype());
  with_float(x.dtype(), [&]<class T>(T) {
    windows.for_each_band([&](Size plane, std::span<const Size> rows, Size band) {
      const Scratch<double> totals(width);
      std::copy_n(elements<T>(planes) + plane + rows[0], width, totals.data());
      for (const Size row : rows.subspan(1))
        std::transform(totals.data(), &totals[width], elements<T>(planes) + plane + row,
                       totals.data(), std::plus{});
      for (T* out = writable<T>(result) + band; const Stretch& window : windows.columns()) {
        *out++ = static_cast<T>(std::reduce(&totals[window.begin], &totals[window.end]) /
                                static_cast<double>(window.length() * std::ssize(rows)));
      }
    });
  });
  return result;
}

Tensor spread_adaptive_means(const Tensor& dy, const Shape& shape_of_x) {
  const Tensor means = packed(dy);
  const AdaptiveWindows windows(shape_of_x, dy.shape());
  const Size width = shape_of_x[3];
  Tensor result = filled(shape_of_x, 0.0, dy.dtype());
  with_float(dy.dtype(), [&]<class T>(T) {
    windows.for_each_band([&](Size plane, std::span<const Size> rows, Size band) {
      const Scratch<T> shares(width);
      std::fill_n(shares.data(), width, T{0});
      for (const T* in = elements<T>(means) + band; const Stretch& window : windows.columns()) {
        const T share = *in++ / static_cast<T>(window.length() * std::ssize(rows));
        for (Size i = window.begin; i < window.end; ++i) shares[i] += share;
      }
      for (const Size row : rows) {
        T* out = writable<T>(result) + plane + row;
        std::transform(out, out + width, shares.data(), out, std::plus{});
      }
    });
  });
  return result;
}

Tensor adaptive_winners(const Tensor& x, const Shape& shape) {
  const Tensor planes = packed(x);
  const AdaptiveWindows windows(x.shape(), shape);
  Tensor result = uninitialized(shape, DType::i64);
  with_float(x.dtype(), [&]<class T>(T) {
    windows.for_each_band([&](Size plane, std::span<const Size> rows, Size band) {
      const T* in = elements<T>(planes) + plane;
      for (Size* out = writable<Size>(result) + band; const Stretch window : windows.columns()) {
        Size winner = rows[0] + window.begin;
        T best = in[winner];
        for (const Size row : rows) {
          for (Size at = row + window.begin; at < row + window.end; ++at) {
            if (!(in[at] <= best) && !std::isnan(best)) [[unlikely]]
              best = in[winner = at];
          }
        }
        *out++ = winner;
      }
    });
  });
  return result;
}

Tensor sample_bilinear(const Tensor& x, const Tensor& rows, const Tensor& columns) {
  const Tensor images = packed(x);
  Tensor result = uninitialized({x.size(0), x.size(1), rows.size(1)}, x.dtype());
  with_float(x.dtype(), [&]<class T>(T) {
    for_each_sampled_plane<T>(x, rows, columns,
                              [&](const Neighbours<T>& v, const Neighbours<T>& h, Size count, Size,
                                  Size plane, Size results) {
                                const T* __restrict in = elements<T>(images) + plane;
                                T* __restrict out = writable<T>(result) + results;
                                for (Size i = 0; i < count; ++i) {
                                  const auto along = [&](std::int32_t row) {
                                    return h.weight[0][i] * in[row + h.offset[0][i]] +
                                           h.weight[1][i] * in[row + h.offset[1][i]];
                                  };
                                  out[i] = v.weight[0][i] * along(v.offset[0][i]) +
                                           v.weight[1][i] * along(v.offset[1][i]);
                                }
                              });
  });
  return result;
}

std::array<Tensor, 3> sample_bilinear_backward(const Tensor& dy, const Tensor& x,
                                               const Tensor& rows, const Tensor& columns) {
  const Tensor images = packed(x), seeds = packed(dy);
  // Any number of points may fall on one pixel, so those sums are in double.
  const Tensor dx = filled(x.shape(), 0.0, DType::f64);
  const Tensor d_rows = filled(rows.shape(), 0.0, x.dtype()),
               d_columns = filled(rows.shape(), 0.0, x.dtype());
  with_float(x.dtype(), [&]<class T>(T) {
    for_each_sampled_plane<T>(
        x, rows, columns,
        [&](const Neighbours<T>& v, const Neighbours<T>& h, Size count, Size points, Size plane,
            Size results) {
          const T *in = elements<T>(images) + plane, *seed = elements<T>(seeds) + results;
          double* __restrict pixels = writable<double>(dx) + plane;
          T* __restrict down = writable<T>(d_rows) + points, * __restrict across =
                                                                 writable<T>(d_columns) + points;
          for (Size i = 0; i < count; ++i) {
            T by_row = 0, by_column = 0;
            for (const Size a : {0, 1}) {
              for (const Size b : {0, 1}) {
                const std::int32_t at = v.offset[a][i] + h.offset[b][i];
                pixels[at] += seed[i] * v.weight[a][i] * h.weight[b][i];
                by_row += in[at] * v.slope[a][i] * h.weight[b][i];
                by_column += in[at] * v.weight[a][i] * h.slope[b][i];
              }
            }
            down[i] += seed[i] * by_row;
            across[i] += seed[i] * by_column;
          }
        });
  });
  return {converted(dx, x.dtype()), d_rows, d_columns};
}

}  // namespace spool::kernels
