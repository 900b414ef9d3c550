#pragma once

#include <spool/tensor/primitives/backend.hpp>
#include <spool/tensor/primitives/levels.hpp>

namespace spool::detail::batcher {

/// The backend of `vmap`: a rule for each primitive, which takes off the operands' latest level and
/// calls primitives on all the examples at once. Those go to the real device or, if the tensors
/// have further levels, come here again. Operands need not all be batched.
class Batcher final : public Backend {
 public:
  /// For a new call of `vmap`.
  static Level next_level(Size size, bool shares_draws);

  /// On the CPU a formula must stay a compiled lambda, so its rule is `over_examples`.
  std::vector<Tensor> map(std::span<const Term> terms, TensorList inputs, DType dtype) override;

  // moving.cpp
  Tensor cast(const Tensor& x, DType dtype) override;
  Tensor reshaped(const Tensor& x, const Shape& shape) override;
  Tensor expanded(const Tensor& x, const Shape& shape) override;
  Tensor permuted(const Tensor& x, const Axes& order) override;
  Tensor transposed(const Tensor& x, Size first, Size second) override;
  Tensor sliced(const Tensor& x, const Range& range) override;
  Tensor selected(const Tensor& x, Size axis, Size index) override;
  Tensor diagonal_of(const Tensor& x, Size offset, Size first, Size second) override;
  Tensor joined(std::span<const Tensor> parts, Size axis, const Shape& shape) override;
  void write_region(Tensor& target, const Region& region, const Tensor& source) override;
  void add_into_slice(Tensor& target, const Range& range, const Tensor& source) override;

  // indexing.cpp
  void check_range(std::string_view op, std::string_view what, const Tensor& indices,
                   Size size) override;
  Tensor take(const Tensor& x, Size axis, const Tensor& indices) override;
  void add_at(Tensor& target, Size axis, const Tensor& indices, const Tensor& source) override;
  void put_rows(Tensor& target, const Tensor& indices, const Tensor& source) override;
  void raise_rows(Tensor& target, const Tensor& indices, const Tensor& source) override;
  Tensor gather_elements(const Tensor& x, Size axis, const Tensor& indices) override;
  void scatter_add_elements(Tensor& target, Size axis, const Tensor& indices,
                            const Tensor& source) override;
  void put_elements(Tensor& target, Size axis, const Tensor& indices,
                    const Tensor& source) override;
  Tensor reversed(const Tensor& x, Size axis) override;
  Tensor repeated_positions(const Tensor& counts) override;

  // lines.cpp
  Tensor reduce(Reducer reducer, const Tensor& x, AxisSet axes, const Shape& shape) override;
  Tensor running_sums(const Tensor& x, Size axis) override;
  Tensor sorted_positions(const Tensor& x, Size axis, Order order, Ranks ranks) override;
  Tensor first_position(const Tensor& x, Size axis, Order order) override;
  Tensor running_leaders(const Tensor& x, Size axis) override;
  Tensor softmax_rows(const Tensor& x) override;
  Tensor log_softmax_rows(const Tensor& x) override;
  Tensor softmax_rows_backward(const Tensor& dy, const Tensor& y) override;
  Tensor label_losses(const Tensor& log_probabilities, const Tensor& labels, Size ignored) override;
  Tensor cross_entropy_backward(const Tensor& dy, const Tensor& log_probabilities,
                                const Tensor& labels, Size ignored) override;
  Normalized normalize_rows(const Tensor& x, double epsilon) override;
  Tensor normalize_rows_backward(const Tensor& dy, const Tensor& y, const Tensor& scale) override;
  Tensor draw_bernoulli(const Tensor& probabilities, Generator& generator) override;
  Tensor draw_classes(const Tensor& weights, Size count, bool replacement,
                      Generator& generator) override;

  // matrices.cpp
  Tensor batched_product(const Tensor& a, const Tensor& b, const Shape& batch) override;
  Tensor weight_product(const Tensor& x, const Tensor& weight, WeightLayout layout,
                        const Tensor& bias) override;
  void add_transposed_product(Tensor& total, const Tensor& left, const Tensor& right) override;
  std::array<Tensor, 2> fourier_rows(const Tensor& real, const Tensor& imag) override;
  std::array<Tensor, 2> real_fourier_rows(const Tensor& x) override;
  Tensor waves_of_rows(const Tensor& real, const Tensor& imag) override;
  Tensor lu_solve(std::string_view op, const Tensor& a, const Tensor& b) override;
  Tensor triangular_solve(const Tensor& a, const Tensor& b, bool upper,
                          bool unit_diagonal) override;
  std::array<Tensor, 2> log_determinant(const Tensor& a) override;
  Tensor cholesky_factor(const Tensor& a) override;
  std::array<Tensor, 2> qr_factors(const Tensor& a) override;
  std::array<Tensor, 2> lu_factors(const Tensor& a) override;
  std::array<Tensor, 4> general_eigen(const Tensor& a, bool vectors) override;
  std::array<Tensor, 2> symmetric_eigen(const Tensor& a, bool vectors) override;
  std::array<Tensor, 3> singular_factors(const Tensor& a, bool vectors) override;
  /// These two take no dropout, whose numbers depend on the batch's shape.
  Attended attend(const Attention& attention) override;
  AttentionGradients attend_backward(const Attention& attention, const Attended& attended,
                                     const Tensor& dy, bool wants_mask) override;

  // images.cpp
  ChannelMeans channel_means(const Tensor& a, const Tensor& a_origin, const Tensor& b,
                             const Tensor& b_origin) override;
  Tensor convolve(const Tensor& x, const Tensor& weight, const Tensor& bias,
                  const Window& window) override;
  Tensor convolve_to_input(const Tensor& dy, const Tensor& weight, const Window& window) override;
  Tensor convolve_to_weight(const Tensor& dy, const Tensor& x, const Window& window) override;
  Maxima window_maxima(const Tensor& x, const Window& window) override;
  Tensor read_winners(const Tensor& x, const Tensor& winners, const Window& window) override;
  Tensor add_to_winners(const Tensor& dy, const Tensor& winners, const Window& window) override;

 private:
  Batcher() : Backend("vmap") {}

  /// No tensor has this for its device, so none is copied to or from it.
  Tensor copy_in(const Tensor& x) override { return x; }
  Tensor copy_out(const Tensor& x) override { return x; }
};

}  // namespace spool::detail::batcher
