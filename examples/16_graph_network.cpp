// A graph network with attention labels the nodes of a graph, given the labels of a tenth of them.
// A node's own features say little, so it must listen to its neighbours.

#include <spool/spool.hpp>

using namespace spool;

namespace {

/// Each node takes a weighted mean of its neighbours' messages.
struct GraphAttention {
  nn::Linear query, key, message;
  SPOOL_FIELDS(query, key, message)

  GraphAttention(Size in, Size out) : query(in, 8), key(in, 8), message(in, out) {}

  Tensor operator()(const Sparse& edges, const Tensor& x) const {
    const Sparse scores = sampled_matmul(edges, query(x) / 8, transpose(key(x)));
    return matmul(softmax(scores), message(x));
  }
};

struct GraphNetwork {
  GraphAttention first, second;
  SPOOL_FIELDS(first, second)

  Tensor operator()(const Sparse& edges, const Tensor& x) const {
    return second(edges, relu(first(edges, x)));
  }
};

}  // namespace

int main() {
  manual_seed(0);
  const Size nodes = 2000, classes = 4, links = 10 * nodes, known = nodes / 10;
  const Tensor labels = arange(nodes) % classes;
  const Tensor features = one_hot(labels, classes) + 2 * randn({nodes, classes});
  // Four links in five stay within a class.
  const Tensor from = randint(nodes, {links}), anywhere = randint(nodes, {links});
  const Tensor to =
      where(rand({links}) < 0.8, anywhere - labels[anywhere] + labels[from], anywhere);
  const Sparse edges =
      Sparse::from_coordinates(cat({from, to}), cat({to, from}), ones({2 * links}), {nodes, nodes});

  const GraphNetwork model{{classes, 16}, {16, classes}};
  optim::Adam adam({.lr = 2e-2});
  for (int step = 0; step < 60; ++step) {
    const Tensor scores = slice(model(edges, features), 0, 0, known);
    adam.step(model, backward(cross_entropy(scores, slice(labels, 0, 0, known))));
  }

  const auto accuracy = [&](const Tensor& scores) {
    return mean(slice(argmax(scores, 1) == labels, 0, known)).item();
  };
  const double learned = accuracy(model(edges, features));
  std::cout << "accuracy: " << accuracy(features) << " from a node alone, " << learned
            << " with the graph\n";
  return learned > 0.9 ? 0 : 1;
}
