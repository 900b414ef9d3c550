#pragma once

#include <map>

#include <spool/tensor/backends/gpu/allocator.hpp>
#include <spool/tensor/backends/gpu/faults.hpp>
#include <spool/tensor/primitives/backend.hpp>

namespace spool::detail::gpu {

/// The primitives as generated kernels, for any driver. Its tensors have strides, as the CPU's do,
/// and no kernel's result depends on the order in which threads run.
class Gpu final : public Backend {
 public:
  Gpu(std::string name, Offer offer) : Backend(std::move(name)), queue_(std::move(offer)) {}

  Queue& queue() { return queue_; }
  Allocator& allocator() { return allocator_; }

  /// A contiguous tensor, for a kernel to fill.
  Tensor blank(const Shape& shape, DType dtype);

  std::string description() const override { return queue_.offer().description; }
  DType widest_float() const override { return queue_.offer().has_f64 ? DType::f64 : DType::f32; }
  DeviceStatistics statistics() const override;
  void synchronize() override;
  void require_all(const Tensor& holds, const std::string& complaint) override;
  void finish_checks() override;
  void note_step() override { queue_.end_bundle(); }
  Size most_fused_arguments() const override {
    return static_cast<Size>(queue_.offer().most_arguments);
  }

  // pointwise.cpp
  std::vector<Tensor> map(std::span<const Term> terms, TensorList inputs, DType dtype) override;
  void map_into(std::span<Tensor* const> targets, std::span<const Term> terms,
                TensorList inputs) override;
  Tensor cast(const Tensor& x, DType dtype) override;
  void write_region(Tensor& target, const Region& region, const Tensor& source) override;
  void add_into_slice(Tensor& target, const Range& range, const Tensor& source) override;

  // making.cpp
  Tensor filled(const Shape& shape, Scalar value, DType dtype) override;
  Tensor counted(Size count) override;
  Tensor drawn(const Draw& draw) override;
  Tensor draw_bernoulli(const Tensor& probabilities, Generator& generator) override;

  // moving.cpp
  Tensor reshaped(const Tensor& x, const Shape& shape) override;
  Tensor expanded(const Tensor& x, const Shape& shape) override;
  Tensor permuted(const Tensor& x, const Axes& order) override;
  Tensor sliced(const Tensor& x, const Range& range) override;
  Tensor selected(const Tensor& x, Size axis, Size index) override;
  Tensor diagonal_of(const Tensor& x, Size offset, Size first, Size second) override;
  Tensor joined(std::span<const Tensor> parts, Size axis, const Shape& shape) override;

  // indexing.cpp
  void check_range(std::string_view op, std::string_view what, const Tensor& indices,
                   Size size) override;
  Tensor take(const Tensor& x, Size axis, const Tensor& indices) override;
  Tensor gather_elements(const Tensor& x, Size axis, const Tensor& indices) override;
  void add_at(Tensor& target, Size axis, const Tensor& indices, const Tensor& source) override;
  void put_rows(Tensor& target, const Tensor& indices, const Tensor& source) override;
  void raise_rows(Tensor& target, const Tensor& indices, const Tensor& source) override;
  Tensor label_losses(const Tensor& log_probabilities, const Tensor& labels, Size ignored) override;
  Tensor cross_entropy_backward(const Tensor& dy, const Tensor& log_probabilities,
                                const Tensor& labels, Size ignored) override;

  // sorting.cpp
  Tensor sorted_positions(const Tensor& x, Size axis, Order order, Ranks ranks) override;

  // lines.cpp
  Tensor reduce(Reducer reducer, const Tensor& x, AxisSet axes, const Shape& shape) override;
  Tensor running_sums(const Tensor& x, Size axis) override;
  RowResults map_rows(const RowFormula& formula) override;
  ChannelMeans channel_means(const Tensor& a, const Tensor& a_origin, const Tensor& b,
                             const Tensor& b_origin) override;

  // products.cpp
  Tensor batched_product(const Tensor& a, const Tensor& b, const Shape& batch) override;
  Tensor weight_product(const Tensor& x, const Tensor& weight, WeightLayout layout,
                        const Tensor& bias) override;
  void add_transposed_product(Tensor& total, const Tensor& left, const Tensor& right) override;

  // windows.cpp
  Tensor unfolded(const Tensor& x, const Window& window, double padding) override;
  Tensor folded(const Tensor& patches, const Window& window) override;
  Maxima window_maxima(const Tensor& x, const Window& window) override;
  Tensor add_to_winners(const Tensor& dy, const Tensor& winners, const Window& window) override;

 private:
  Tensor copy_in(const Tensor& x) override;
  Tensor copy_out(const Tensor& x) override;

  void copy_into(Tensor target, const Tensor& source);
  /// Replaces `x` by a copy unless nobody else can see it: even a new one may be a shared constant.
  /// `write_region` must not call this, since a growing tensor shares the rest of its block.
  void make_writable(Tensor& x);
  std::vector<Tensor> reduce_terms(Reducer reducer, std::span<const Term> terms, TensorList inputs,
                                   const Shape& shape, AxisSet axes, DType dtype) override;

  /// By the driver's library, if that can.
  bool multiply_into(const Tensor& result, const Tensor& a, const Tensor& b, bool accumulates);
  Tensor product_by_slabs(const Tensor& a, const Tensor& b, const Shape& batch);
  Tensor product_by_sums(const Tensor& a, const Tensor& b, const Shape& batch);

  Queue queue_;
  Allocator allocator_{queue_};
  Faults faults_{*this};

  /// Tensors of one element by their dtype and bits, so that `x * 0.5` is a single kernel.
  std::map<std::pair<DType, Size>, Tensor> constants_;
  std::mutex constants_mutex_;
};

const Memory& memory_of(const Tensor& x);

}  // namespace spool::detail::gpu
