#pragma once

#include <optional>

#include <spool/autograd/gradients.hpp>
#include <spool/nn/visitor.hpp>
#include <spool/optim/detail/cell_map.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/detail/function_ref.hpp>

/// What all optimizers do, and how to write another.
namespace spool {

/// What an update left alone. Printing it gives one line for each parameter.
struct [[nodiscard]] UpdateReport {
  /// One parameter.
  struct Item {
    /// As `blocks.0.weight`.
    std::string path;
    /// Of its value.
    Shape shape;
  };

  /// The parameters that had no gradient, in visiting order. Frozen ones are not listed.
  std::vector<Item> unused;
  /// The parameters that had a gradient but are not among the model's fields. Having no path, each
  /// goes by the place where it was made.
  std::vector<Item> unvisited;
  /// The parameters whose gradient is from an outdated value: one that was kept in a Tensor, and
  /// given to an op after the Parameter had changed.
  std::vector<Item> stale = {};

  /// Whether all three lists are.
  bool empty() const { return unused.empty() && unvisited.empty() && stale.empty(); }
};

/// Prints a line for each parameter.
std::ostream& operator<<(std::ostream& stream, const UpdateReport& report);

namespace detail {

/// What an optimizer remembers of one parameter. A tensor may be undefined.
struct ParameterState {
  Size steps = 0;
  std::vector<Tensor> tensors;
};

/// One parameter's share of an update.
struct UpdateJob {
  std::shared_ptr<Cell> cell;
  Gradient gradient;
  /// Empty unless some rule may ask for it.
  std::string path = {};
  ParameterState* state = nullptr;
};

struct OptimizerAccess;

/// The cells of a model's parameters.
std::vector<std::shared_ptr<Cell>> parameter_cells(nn::ModuleRef model);

/// For each parameter, the changes to its options. It does not know their type, so that a program
/// does not compile a table for each kind of optimizer.
class Adjustments {
 public:
  /// It edits the options at an address.
  using Change = std::function<void(void*)>;

  void add(nn::ModuleRef part, const Change& change);
  /// In the order in which they were added.
  void apply(const UpdateJob& job, void* options) const;

 private:
  struct History {
    /// By their numbers.
    std::vector<std::pair<Size, Change>> changes;
    /// How often some were added after a step.
    int rounds = 0;
    mutable bool has_stepped = false;
  };

  CellMap<History> histories_;
  Size count_ = 0;
};

/// Lets `advance` edit a copy of each job's value and state, and then stores them all, or none.
void apply_staged(
    std::span<UpdateJob> jobs,
    FunctionRef<void(const UpdateJob&, Tensor& value, const Tensor& gradient, ParameterState&)>
        advance);

}  // namespace detail

namespace optim {

/// Steps each parameter once, however it is tied. If an update throws, nothing has changed.
class Optimizer {
 public:
  virtual ~Optimizer();

  /// Steps the parameters that have a gradient, and reports the rest.
  UpdateReport update(nn::ModuleRef model, const Gradients& gradients);
  /// The same, but throws if there is anything to report.
  void step(nn::ModuleRef model, const Gradients& gradients);

  /// `options.lr`, for code that takes any optimizer.
  virtual double learning_rate() const = 0;
  /// Sets the learning rate.
  virtual void set_learning_rate(double rate) = 0;

 protected:
  /// The name goes into checkpoints, so that one optimizer does not load another's state.
  explicit Optimizer(std::string name);
  Optimizer(const Optimizer& other);
  /// A copy has a state of its own.
  Optimizer& operator=(const Optimizer& other);

 private:
  friend struct detail::OptimizerAccess;
  struct Memory;

  virtual void apply(std::span<detail::UpdateJob> jobs) = 0;
  /// The size of a state whose shapes are free. Without one, each tensor has its parameter's shape.
  virtual std::optional<std::size_t> free_slots() const { return {}; }
  /// How many state tensors every parameter has once it has been stepped, whatever the options.
  virtual std::size_t least_slots() const { return 0; }
  /// Those whose formulas, rates and states it uses, and which of them steps a parameter.
  virtual detail::pool::Vector<Optimizer*> parts() { return {this}; }
  virtual std::size_t part_for(const std::shared_ptr<detail::Cell>& /*cell*/) const { return 0; }

  /// Whether it, or one of its parts, is a `Rule`.
  bool has_rule();
  void run(std::span<detail::UpdateJob> jobs);

  std::unique_ptr<Memory> memory_;
};

/// An optimizer with options, of which `lr` is the learning rate.
template <class Options>
class WithOptions : public Optimizer {
 public:
  /// They may change between steps.
  Options options;

  /// At every step, `change` edits a copy of the options for this parameter or module:
  /// `adam.adjust(model.bias, [](auto& options) { options.weight_decay = 0; })`. Changes add up, so
  /// for one that varies from step to step, call this once and capture what varies by reference.
  void adjust(nn::ModuleRef part, const std::function<void(Options&)>& change) {
    adjustments_.add(part, [change](void* own) { change(*static_cast<Options*>(own)); });
  }

  /// `options.lr`.
  double learning_rate() const override { return options.lr; }
  /// Sets the learning rate.
  void set_learning_rate(double rate) override { options.lr = rate; }

 protected:
  WithOptions(std::string name, const Options& initial)
      : Optimizer(std::move(name)), options(initial) {}

  /// For spool's own use.
  Options options_for(const detail::UpdateJob& job) const {
    Options own = options;
    adjustments_.apply(job, &own);
    return own;
  }

 private:
  detail::Adjustments adjustments_;
};

/// One parameter, as the formula of a `Rule` sees it.
struct Update {
  /// The formula gives this its next value.
  Tensor& value;
  /// Of the same shape.
  const Tensor& gradient;
  /// Counts this parameter's updates, from 1.
  Size step;
  /// What the formula keeps between steps: zeros of the parameter's shape at first, in whose
  /// place it may put tensors of any shape, or undefined ones.
  std::span<Tensor> state;
  /// Where the model has it, as `blocks.0.weight`; for a tied one, its first path.
  std::string_view path = {};
};

/// The base of a new optimizer, which is `StateSize` tensors for each parameter, and a formula.
/// Construct it as `Rule("Lion", options)`. The name goes into checkpoints.
template <class Options, std::size_t StateSize>
class Rule : public WithOptions<Options> {
 protected:
  using WithOptions<Options>::WithOptions;

  /// The formula. `own_options` are `options`, as `adjust` has changed them for this parameter.
  virtual void advance(const Update& update, const Options& own_options) const = 0;

 private:
  std::optional<std::size_t> free_slots() const final { return StateSize; }

  void apply(std::span<detail::UpdateJob> jobs) final {
    detail::apply_staged(jobs, [this](const detail::UpdateJob& job, Tensor& value,
                                      const Tensor& gradient, detail::ParameterState& state) {
      if (state.tensors.size() != StateSize) state.tensors.resize(StateSize, zeros_like(value));
      advance({value, gradient, state.steps, state.tensors, job.path}, this->options_for(job));
    });
  }
};

}  // namespace optim
}  // namespace spool
