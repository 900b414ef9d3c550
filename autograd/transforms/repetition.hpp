#pragma once

#include <spool/autograd/tape/recorder.hpp>
#include <spool/autograd/tape/subgraph.hpp>

namespace spool::detail {

/// The untracked operands of a run's recorded ops: factors, masks and indices. A change in one of
/// them may leave the result as it was, as at an input of zero, and still change the gradient.
class Constants {
 public:
  /// Collects them while it lives.
  class Collector final : public Observer {
   public:
    explicit Collector(Constants& constants) : constants_(constants) {}

   private:
    void on_selector(const Tensor& selector) override { selectors_.push_back(selector); }
    void on_record(const OpName& op, Inputs inputs, std::span<Tensor> values) override;

    void on_entry(Entry& entry) override;

    Constants& constants_;
    Tensors selectors_, of_latest_;
  };

  /// Forgets those of the ops that no result depends on.
  void keep_those_in(const Interior& interior);
  /// Keeps only a digest of each large one that nobody else holds.
  void thin_out();

  /// That a later run had the same ones, but for `tolerance`.
  void require_repeat_in(const Constants& later, double tolerance) const;

 private:
  struct Constant {
    Tensor value;
    /// The number of its op's entry.
    std::uint64_t op;
    bool is_digest = false;
  };

  std::vector<Constant> all_;
};

/// Whether two results are equal but for rounding, which may be of terms that are larger than their
/// sum. `tolerance` is in units of what a repeated run may be off by. Nothing is downloaded.
Tensor repeats(const Tensor& again, const Tensor& first, double tolerance);

/// Otherwise a checkpoint's function did not repeat itself. A GPU throws when it is next waited
/// for.
void require_repeat(const Tensor& holds);
void require_repeat(bool holds);

}  // namespace spool::detail
