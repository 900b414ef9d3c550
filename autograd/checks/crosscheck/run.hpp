#pragma once

#include <map>

#include <spool/autograd/checks/tracer.hpp>
#include <spool/autograd/gradients.hpp>
#include <spool/autograd/parameters/declarations.hpp>
#include <spool/autograd/parameters/rerun.hpp>
#include <spool/tensor/detail/call_stack.hpp>

namespace spool::detail::crosschecking {

struct Subject {
  const std::function<Tensors(const Tensors&)>& f;
  const Tensors& inputs;
  const std::optional<Declared>& declared;
  ThreadState thread_state = {.is_recording = true};
};

/// The same in any two runs for an op that is applied to the same results of the same ops.
using Key = std::size_t;

struct Step : Call {
  bool has_free_signs() const { return remark == Remark::free_signs; }

  Key key;
  CallStack stack;
  /// The outputs depend on it by way of the tape. Any other may be part of a custom op's value.
  bool is_reached = false;
};

/// A float input, Parameter or Buffer.
struct Leaf {
  std::string name;
  Tensor value;
  /// Where a Parameter was made.
  std::optional<Location> origin = {};
};

/// One run of the subject, with every float that it reads tracked.
class Run {
 public:
  /// As the user runs it.
  explicit Run(const Subject& subject);
  enum class Course : std::uint8_t {
    /// Each reached op's results are replaced by the real ones, so that every op is judged on the
    /// inputs that it really had.
    follows_real,
    /// Only the leaves are the real ones.
    own,
  };

  /// In f64 on the reference. Each value that it takes from `real`, and each gradient, is moved at
  /// random by up to `perturbation` times its size.
  Run(const Subject& subject, const Run& real, double perturbation, std::uint64_t seed,
      Course course = Course::follows_real);

  /// Oldest first. Conversions are left out.
  const std::vector<Step>& steps() const { return steps_; }
  const std::vector<Leaf>& leaves() const { return leaves_; }
  const Tensors& outputs() const { return outputs_; }
  /// Null if this run did not make that call.
  const Step* counterpart(const Step& step) const;

  /// One of its own ops' gradients, by the position of the input.
  Tensors pulled_back(const Step& step, Tensors dys) const;
  /// A whole backward pass, with a seed for each output.
  Gradients swept(const Tensors& seeds, TensorList targets) const;

 private:
  class StepTracer;
  class GradientNoise;

  void run(const Subject& subject);
  /// A value of the real run, as this one takes it.
  Tensor taken(const Tensor& x) const;
  Tensor as_leaf(const Tensor& x) const;
  Rerun resumed() const;

  const Run* real_ = nullptr;
  Course course_ = Course::own;
  double perturbation_ = 0;
  mutable Generator generator_{0};
  ThreadState thread_state_;
  std::vector<Overlay::Reading> cells_;
  std::vector<Leaf> leaves_;
  std::vector<Step> steps_;
  std::map<Key, std::size_t> positions_;
  Tensors outputs_;
};

}  // namespace spool::detail::crosschecking
