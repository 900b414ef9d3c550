#pragma once

#include <spool/optim/optimizer.hpp>

/// Different optimizers for different parts of a model.
namespace spool::optim {

/// Several optimizers as one, with one report and one checkpoint. It refers to them for their
/// formulas, their options and their state, so they must outlive it.
class Combined final : public Optimizer {
 public:
  /// `rest` steps whatever is given to no other.
  explicit Combined(Optimizer& rest);
  /// A copy would have no state of its own, so there is none.
  Combined(Combined&&) = default;

  /// Gives `optimizer` the parameters of `part`, or those of them that `chooses` picks. Widths that
  /// are inferred must be known by then.
  void use(Optimizer& optimizer, nn::ModuleRef part,
           const std::function<bool(const Parameter&)>& chooses = {});

  /// That of `rest`.
  double learning_rate() const override { return members_[0].optimizer->learning_rate(); }
  /// Sets the rate of `rest`, and keeps the others' rates in proportion.
  void set_learning_rate(double rate) override;

 private:
  struct Member {
    Optimizer* optimizer;
    /// Kept for the time when all the rates are 0.
    double relative_rate;
  };

  void apply(std::span<detail::UpdateJob> jobs) override;
  detail::pool::Vector<Optimizer*> parts() override;
  std::size_t part_for(const std::shared_ptr<detail::Cell>& cell) const override;

  std::vector<Member> members_;
  detail::CellMap<std::size_t> owners_;
};

}  // namespace spool::optim
