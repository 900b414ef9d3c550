// In a model that branches, some parameters get no gradient. An update says which, and leaves them,
// and their momentum, alone.

#include <spool/spool.hpp>

using namespace spool;

namespace {

struct TwoTasks {
  nn::GeluLayer trunk{4, 8};
  std::map<std::string, nn::Linear> heads{{"colour", nn::Linear(8, 3)}, {"size", nn::Linear(8, 1)}};
  SPOOL_FIELDS(trunk, heads)

  Tensor operator()(const Tensor& x, const std::string& task) const {
    return heads.at(task)(trunk(x));
  }
};

}  // namespace

int main() {
  const TwoTasks model;
  const Tensor before = model.heads.at("size").weight;
  optim::AdamW optimizer;
  const Gradients gradients =
      backward(cross_entropy(model(randn({5, 4}), "colour"), randint(3, {5})));

  const UpdateReport report = optimizer.update(model, gradients);
  std::cout << report;
  const bool reported = report.unused.size() == 2 && report.unused[0].path == "heads.size.weight";
  const bool untouched =
      allclose(model.heads.at("size").weight, before, {.rtol = 0, .atol = 0}).passed;

  // Where every parameter should be used, `step` makes the same report an error.
  try {
    optimizer.step(model, gradients);
    return 1;
  } catch (const Error& error) {
    std::cout << error.what() << '\n';
  }
  return reported && untouched ? 0 : 1;
}
