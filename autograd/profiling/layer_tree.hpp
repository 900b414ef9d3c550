#pragma once

#include <map>
#include <unordered_map>

#include <spool/autograd/parameters/declarations.hpp>
#include <spool/autograd/tape/entry.hpp>

namespace spool::detail::profiling {

/// A model's paths, and the means to tell to which of them an op belongs.
class LayerTree {
 public:
  struct Node {
    std::string path;
    /// Null for the root, whose path is empty.
    const Node* parent;
    std::vector<const Node*> children;

    /// Or is.
    bool holds(const Node& other) const { return &common(*this, other) == this; }
  };

  explicit LayerTree(const Declared& model);

  const Node& root() const { return nodes_.at(""); }
  /// The innermost of the model's layers that this thread is in, or else the root.
  const Node& running() const;
  /// The module that declares this leaf, or null.
  const Node* owner_of(const Entry* leaf) const;

  /// The innermost node that is, or holds, both.
  static const Node& common(const Node& a, const Node& b);

 private:
  Node& node_at(const std::string& path);

  std::map<std::string, Node> nodes_;
  std::map<Footprint, const Node*> layers_;
  std::unordered_map<const Entry*, const Node*> owners_;
  /// So that no other entry takes the address of one of theirs.
  std::vector<Shared<Link>> leaves_;
};

}  // namespace spool::detail::profiling
