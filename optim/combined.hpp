#pragma once

#include <spool/optim/optimizer.hpp>

/// Different optimizers for different parts of a model.
namespace spool::optim {

/// Several optimizers as one, with one report and one checkpoint. It refers to them for their
/// formulas and options, so they must outlive it. It starts from a copy of their state: from then
/// on, step and save this one, and not them.
class Combined final : public Optimizer {
 public:
  /// `rest` steps whatever is given to no other.
  explicit Combined(Optimizer& rest);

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
  std::vector<Optimizer*> parts() override;
  std::size_t part_for(const std::shared_ptr<detail::Cell>& cell) const override;

  std::vector<Member> members_;
  std::unordered_map<std::shared_ptr<detail::Cell>, std::size_t> owners_;
};

}  // namespace spool::optim
