#pragma once

#include <spool/autograd/gradients.hpp>
#include <spool/autograd/record.hpp>

namespace spool::detail {

/// Many ops, which the tape holds as one joint op. In `dys`, an output that nothing reached is
/// undefined.
class Subgraph {
 public:
  virtual ~Subgraph() = default;

  /// It leaves out an input on which no reached output depends.
  virtual Gradients to_inputs(std::span<const Tensor> dys, bool create_graph) const = 0;
  /// `dys`, each with what reaches that output through the others.
  virtual Tensors to_outputs(std::span<const Tensor> dys, bool create_graph) const = 0;

  /// As tensors with no value, each once.
  Tensors inputs;
  bool outputs_feed_each_other = false;
};

/// The ops behind some results that were recorded from the number `first` on.
class Interior {
 public:
  Interior(TensorList results, std::uint64_t first);

  /// By an entry's number.
  bool contains(std::uint64_t number) const;
  /// Where the ops take their inputs: at older entries and at Parameters. Oldest first.
  const Tensors& sources() const { return sources_; }
  /// The Parameters of which some op took an outdated value.
  std::span<const Entry* const> stale() const { return stale_; }

  /// Puts `values` on the tape as one op, whose inputs are the sources and `others`.
  Tensors record(const OpName& op, Tensors values, TensorList others,
                 const std::shared_ptr<Subgraph>& subgraph) const;

 private:
  std::uint64_t first_;
  /// By the entries' numbers, from `first_` on.
  pool::Vector<bool> is_inside_;
  Tensors sources_;
  std::vector<const Entry*> stale_;
};

/// For a joint op whose first inputs are so many stand-ins, which would all pass for outdated
/// values.
void mark_stale_sources(const Tensor& result, std::size_t count,
                        std::span<const Entry* const> stale);

/// Lets `grad` see the ways from one output of a Subgraph to another, which are not on the tape.
class InternalPaths {
 public:
  InternalPaths(const Tensor& y, TensorList xs);

  /// `xs`, and the outputs that they may feed.
  TensorList targets() const { return targets_; }
  /// Adds those ways to the result of a sweep to `targets()`.
  void add_to(Gradients& gradients, bool create_graph) const;

 private:
  struct Family {
    std::shared_ptr<const Subgraph> subgraph;
    Tensors outputs;
  };

  Tensors targets_;
  std::vector<Family> families_;
};

}  // namespace spool::detail
