#include <spool/autograd/parameters/cell_access.hpp>
#include <spool/autograd/profiling/layer_tree.hpp>

namespace spool::detail::profiling {
namespace {

std::string parent_of(const std::string& path) {
  const std::size_t dot = path.rfind('.');
  return dot == std::string::npos ? "" : path.substr(0, dot);
}

}  // namespace

LayerTree::LayerTree(const Declared& model) {
  nodes_[""] = {};
  // Of a layer and a module that holds nothing else, the layer comes last.
  for (const auto& [path, footprint] : model.modules) layers_[footprint] = &node_at(path);
  for (const auto& [path, parameter] : model.parameters) {
    Entry* leaf = cell_of(parameter)->identity().leaf();
    owners_[leaf] = &node_at(parent_of(path));
    leaves_.push_back(Shared<Link>::join(leaf));
  }
}

LayerTree::Node& LayerTree::node_at(const std::string& path) {
  if (const auto found = nodes_.find(path); found != nodes_.end()) return found->second;
  Node& parent = node_at(parent_of(path));
  Node& node = nodes_[path] = {path, &parent};
  parent.children.push_back(&node);
  return node;
}

const LayerTree::Node& LayerTree::running() const {
  for (const auto* layer = RunningLayer::innermost; layer != nullptr; layer = layer->outer) {
    // A user's module that derives from a layer may be the larger.
    const auto found = layers_.lower_bound(layer->footprint);
    if (found != layers_.end() && found->first.address == layer->footprint.address)
      return *found->second;
  }
  return root();
}

const LayerTree::Node* LayerTree::owner_of(const Entry* leaf) const {
  const auto found = owners_.find(leaf);
  return found == owners_.end() ? nullptr : found->second;
}

const LayerTree::Node& LayerTree::common(const Node& a, const Node& b) {
  const Node *deeper = &a, *other = &b;
  for (; deeper != other; deeper = deeper->parent) {
    if (deeper->path.size() < other->path.size()) std::swap(deeper, other);
  }
  return *deeper;
}

}  // namespace spool::detail::profiling
