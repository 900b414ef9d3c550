#pragma once

#include <atomic>
#include <string_view>

#include <spool/tensor/detail/vocabulary.hpp>
#include <spool/tensor/primitives/row_formula.hpp>

namespace spool::detail {

/// A device other than the CPU. Its virtual functions are the closed set of primitives, on which
/// every op rests.
///
/// Their tensors are on this device, and their shapes and dtypes have been checked. Results are
/// untracked. A `Tensor&` is a destination, in which nobody else can see the elements that are to
/// change: a backend writes over them or, if it cannot, rebinds it. Any thread may call at any
/// time.
class Backend {
 public:
  explicit Backend(std::string name) : name_(std::move(name)) {}
  virtual ~Backend() = default;

  /// `device` is not the CPU.
  static Backend& of(Device device) {
    if (device.backend_ == nullptr) __builtin_unreachable();
    return *device.backend_;
  }
  Device device() { return Device(this); }
  const std::string& name() const { return name_; }

  virtual std::string description() const { return name_; }
  virtual DType widest_float() const { return DType::f64; }

  virtual DeviceStatistics statistics() const {
    return {launches_, uploads_, downloads_, host_fallbacks_};
  }
  void count_launch() { ++launches_; }
  virtual void synchronize() {}
  /// Throws `complaint` unless every boolean is true. A device with a queue may throw when it is
  /// next waited for instead.
  virtual void require_all(const Tensor& holds, const std::string& complaint);
  /// Throws now what this thread's checks have yet to throw. It waits only if there are any.
  virtual void finish_checks() {}
  /// A sweep begins. A device that groups its work by what recurs then finds the same groups in
  /// each step of a training loop.
  virtual void note_step() {}

  /// From any tensor on the CPU, and to a new, contiguous one.
  Tensor upload(const Tensor& x);
  Tensor download(const Tensor& x);

  /// One result in `dtype` for each term. The inputs broadcast together; if none is a float, the
  /// terms are of integers, which wrap.
  virtual std::vector<Tensor> map(std::span<const Term> terms, TensorList inputs, DType dtype) = 0;

  /// The same, over destinations of one shape and dtype. They may be among the inputs, and need
  /// only be spare.
  virtual void map_into(std::span<Tensor* const> targets, std::span<const Term> terms,
                        TensorList inputs);

  /// How many pointers and numbers a kernel may have that stands for a group of pending ops. With
  /// none, no op is put off.
  virtual Size most_fused_arguments() const { return 0; }
  /// `reduce` of each term's `map`, for inputs that broadcast to `shape`. The `axes` are kept.
  virtual std::vector<Tensor> reduce_terms(Reducer reducer, std::span<const Term> terms,
                                           TensorList inputs, const Shape& shape, AxisSet axes,
                                           DType dtype);

  // The core. What a backend does not override, or passes on to these, runs on the CPU.

  virtual Tensor filled(const Shape& shape, Scalar value, DType dtype);
  virtual Tensor drawn(const Draw& draw);
  /// Always a copy. Throws if a float does not fit i64, as `check_range` does.
  virtual Tensor cast(const Tensor& x, DType dtype);

  virtual Tensor reshaped(const Tensor& x, const Shape& shape);
  virtual Tensor expanded(const Tensor& x, const Shape& shape);
  virtual Tensor permuted(const Tensor& x, const Axes& order);
  virtual Tensor sliced(const Tensor& x, const Range& range);
  /// Joins tensors of one dtype into `shape`. The parts may lack `axis`, to be stacked along it.
  virtual Tensor joined(std::span<const Tensor> parts, Size axis, const Shape& shape);

  /// Writes `source`, which has its dtype and is broadcast, over a region of `target`.
  virtual void write_region(Tensor& target, const Region& region, const Tensor& source);

  /// Throws unless every i64 index is in [0, size). Nothing else checks them. A device with a queue
  /// may throw when it is next waited for instead, and must survive such indices until then.
  virtual void check_range(std::string_view op, std::string_view what, const Tensor& indices,
                           Size size);
  /// The slices of `x` that `indices` name along `axis`, which is replaced by their shape.
  virtual Tensor take(const Tensor& x, Size axis, const Tensor& indices);
  /// The reverse of `take`: adds the slices of `source` into `target`.
  virtual void add_at(Tensor& target, Size axis, const Tensor& indices, const Tensor& source);
  /// Writes the rows of `source` over those that `indices` name; of repeated ones, the last wins.
  virtual void put_rows(Tensor& target, const Tensor& indices, const Tensor& source);
  /// The same, but each element keeps the largest that it has or gets. A NaN wins.
  virtual void raise_rows(Tensor& target, const Tensor& indices, const Tensor& source);
  /// Each position repeated as often as `counts`, of any shape, says. The size depends on the
  /// values, so this waits.
  virtual Tensor repeated_positions(const Tensor& counts);

  /// `shape` is what is left, with or without `axes`. Booleans give i64, and a NaN wins.
  virtual Tensor reduce(Reducer reducer, const Tensor& x, AxisSet axes, const Shape& shape);
  virtual Tensor running_sums(const Tensor& x, Size axis);
  /// The positions of the elements that have those ranks along `axis` in a stable sort. NaN is the
  /// largest.
  virtual Tensor sorted_positions(const Tensor& x, Size axis, Order order, Ranks ranks);
  /// `[..., m, k]` times `[..., k, n]`, with the leading axes of both broadcast to `batch`. Only
  /// the CPU takes integers.
  virtual Tensor batched_product(const Tensor& a, const Tensor& b, const Shape& batch);
  /// `{real, imaginary}` of the discrete Fourier transform along the last axis, not scaled. It may
  /// take time in proportion to the length's prime factors.
  virtual std::array<Tensor, 2> fourier_rows(const Tensor& real, const Tensor& imag);

  // Factorisations of `[..., m, n]`, likewise. A matrix with a NaN or an infinity gives all NaN.

  /// `a` and `b` have the same leading axes. Errors name `op`.
  virtual Tensor lu_solve(std::string_view op, const Tensor& a, const Tensor& b);
  /// This one reads its triangle alone, and lets a NaN take its course.
  virtual Tensor triangular_solve(const Tensor& a, const Tensor& b, bool upper, bool unit_diagonal);
  /// `{sign, logarithm of the size}`.
  virtual std::array<Tensor, 2> log_determinant(const Tensor& a);
  virtual Tensor cholesky_factor(const Tensor& a);
  /// Reduced: `{q, r}`.
  virtual std::array<Tensor, 2> qr_factors(const Tensor& a);
  /// `{both triangles, pivots}` of square matrices, as LAPACK has them.
  virtual std::array<Tensor, 2> lu_factors(const Tensor& a);
  /// The real and imaginary parts of the values and then of the vectors, as `linalg::eig` has them.
  virtual std::array<Tensor, 4> general_eigen(const Tensor& a, bool vectors);
  /// `{values, vectors}`, ascending. Without `vectors`, the second is of no use.
  virtual std::array<Tensor, 2> symmetric_eigen(const Tensor& a, bool vectors);
  /// Reduced: `{u, s, vh}`, descending. Without `vectors`, `u` and `vh` are of no use.
  virtual std::array<Tensor, 3> singular_factors(const Tensor& a, bool vectors);

  // Draws that check their weights, likewise.

  virtual Tensor draw_bernoulli(const Tensor& probabilities, Generator& generator);
  virtual Tensor draw_classes(const Tensor& weights, Size count, bool replacement,
                              Generator& generator);

  // Fused kernels, which are there only for speed. The defaults, in compositions/, are made of the
  // core, and are their definitions.

  /// The integers from 0.
  virtual Tensor counted(Size count);
  /// One position on an axis, which is dropped.
  virtual Tensor selected(const Tensor& x, Size axis, Size index);
  virtual Tensor transposed(const Tensor& x, Size first, Size second);
  /// Drops two axes, and puts their diagonal last.
  virtual Tensor diagonal_of(const Tensor& x, Size offset, Size first, Size second);
  /// `source` has the slice's shape, or lacks the axis of a single position.
  virtual void add_into_slice(Tensor& target, const Range& range, const Tensor& source);
  /// `result[i][j] = x[indices[i][j]][j]` if `axis` is 0, and likewise for any rank and axis.
  virtual Tensor gather_elements(const Tensor& x, Size axis, const Tensor& indices);
  /// Its reverse, for a `source` of the shape of `indices`.
  virtual void scatter_add_elements(Tensor& target, Size axis, const Tensor& indices,
                                    const Tensor& source);
  /// The same, but it writes over the elements. Of repeated places, the last wins.
  virtual void put_elements(Tensor& target, Size axis, const Tensor& indices, const Tensor& source);
  virtual Tensor reversed(const Tensor& x, Size axis);
  /// The position along `axis` of the element that `order` puts first, or of the first NaN.
  virtual Tensor first_position(const Tensor& x, Size axis, Order order);
  /// At each position of `axis`, the latest one so far that has the largest element, or a NaN.
  virtual Tensor running_leaders(const Tensor& x, Size axis);

  /// `[..., in]` times a matrix, plus a bias of `[out]` or `[..., out]` if it is defined. Beside an
  /// `x` of f32, the matrix may be narrow.
  virtual Tensor weight_product(const Tensor& x, const Tensor& weight, WeightLayout layout,
                                const Tensor& bias);
  /// Adds `leftᵀ * right`, for `[..., m]` and `[..., n]`, to an `[m, n]` that may be undefined.
  virtual void add_transposed_product(Tensor& total, const Tensor& left, const Tensor& right);

  /// The first `n / 2 + 1` elements of `fourier_rows`, for real rows of an even length `n`.
  virtual std::array<Tensor, 2> real_fourier_rows(const Tensor& x);
  /// Its transpose: the real part of the sum of the waves that have those amplitudes.
  virtual Tensor waves_of_rows(const Tensor& real, const Tensor& imag);

  /// Softmax and normalization are written in this, so a backend can fuse them all at once.
  virtual RowResults map_rows(const RowFormula& formula);
  /// Along the last axis. A row of nothing but -inf gives zeros, or -inf for the logarithm.
  virtual Tensor softmax_rows(const Tensor& x);
  virtual Tensor log_softmax_rows(const Tensor& x);
  virtual Tensor softmax_rows_backward(const Tensor& dy, const Tensor& y);
  /// `-log_probabilities` at each row's label, or 0 if the label is `ignored`. Checks the labels.
  virtual Tensor label_losses(const Tensor& log_probabilities, const Tensor& labels, Size ignored);
  virtual Tensor cross_entropy_backward(const Tensor& dy, const Tensor& log_probabilities,
                                        const Tensor& labels, Size ignored);
  virtual Normalized normalize_rows(const Tensor& x, double epsilon);
  virtual Tensor normalize_rows_backward(const Tensor& dy, const Tensor& y, const Tensor& scale);
  /// The means of `a - a_origin` and of that times `b - b_origin`, for each channel of
  /// `[batch, channels, ...]`, which is not empty. The origins are `[channels]`.
  virtual ChannelMeans channel_means(const Tensor& a, const Tensor& a_origin, const Tensor& b,
                                     const Tensor& b_origin);

  /// `[batch, channels, taps, positions]`: what each tap of each window reads of some images.
  /// Convolution and pooling are written in this and its transpose.
  virtual Tensor unfolded(const Tensor& x, const Window& window, double padding);
  virtual Tensor folded(const Tensor& patches, const Window& window);
  /// `x` is `[batch, channels, height, width]`, and `weight` `[out, in / groups, kernel height,
  /// kernel width]`. `bias` may be undefined.
  virtual Tensor convolve(const Tensor& x, const Tensor& weight, const Tensor& bias,
                          const Window& window);
  /// Its transposes in the input and in the weight.
  virtual Tensor convolve_to_input(const Tensor& dy, const Tensor& weight, const Window& window);
  virtual Tensor convolve_to_weight(const Tensor& dy, const Tensor& x, const Window& window);
  virtual Maxima window_maxima(const Tensor& x, const Window& window);
  /// The elements of `x` at the `winners` of some maxima, and the transpose of that.
  virtual Tensor read_winners(const Tensor& x, const Tensor& winners, const Window& window);
  virtual Tensor add_to_winners(const Tensor& dy, const Tensor& winners, const Window& window);

  /// In memory that is linear in the length.
  virtual Attended attend(const Attention& attention);
  virtual AttentionGradients attend_backward(const Attention& attention, const Attended& attended,
                                             const Tensor& dy, bool wants_mask);

 private:
  friend struct Debugger;

  /// For `upload`, from a contiguous tensor, and for `download`.
  virtual Tensor copy_in(const Tensor& x) = 0;
  virtual Tensor copy_out(const Tensor& x) = 0;

  /// Runs one of the CPU's kernels on downloaded arguments, and uploads its results.
  template <class Kernel, class... Arguments>
  auto on_cpu(Kernel kernel, Arguments&&... arguments);
  template <class Kernel, class... Arguments>
  void write_on_cpu(Kernel kernel, Tensor& target, const Arguments&... arguments);

  std::string name_;
  std::atomic<std::int64_t> launches_ = 0, uploads_ = 0, downloads_ = 0, host_fallbacks_ = 0;
};

/// For what needs more digits than f32 has: f64, unless the device has none.
inline DType widest_float(Device device) {
  return device == Device::cpu() ? DType::f64 : Backend::of(device).widest_float();
}

/// While this is set, a device with a queue waits for each kernel of this thread, and adds here the
/// time that it took by the device's own clock.
extern constinit thread_local double* device_seconds;

}  // namespace spool::detail
