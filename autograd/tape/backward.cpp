#include <spool/autograd/backward.hpp>
#include <spool/autograd/tape/open_transform.hpp>
#include <spool/autograd/tape/recorder.hpp>
#include <spool/autograd/tape/subgraph.hpp>
#include <spool/autograd/tape/sweep.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/detail/fail.hpp>

namespace spool {

using detail::fail;

namespace {

Gradients sweep_from(std::string_view op, const Tensor& loss, std::optional<TensorList> targets,
                     const BackwardOptions& options) {
  if (!loss.tracked()) {
    fail(
        "{}: this {} {} tensor is not tracked: it came from no Parameter or track(x), or was "
        "detached or made under NoGrad; a gradient is tracked only if it was taken with "
        "{{.create_graph = true}}",
        op, loss.dtype(), loss.shape());
  }
  if (!options.seed.defined() && loss.numel() != 1) {
    fail("{}: the shape is {}, not a scalar; take its sum or mean, or pass {{.seed = dy}}", op,
         loss.shape());
  }
  if (!options.create_graph.is_given) {
    detail::OpenTransform::refuse_plain_sweep(
        op, {loss, options.seed},
        "pass {.create_graph = true} or, if a constant is meant, {.create_graph = false}");
  }
  const Tensor seed = options.seed.defined() ? options.seed : ones_like(loss);
  // From inside a backward function, it could otherwise free the graph that is being swept.
  const bool is_nested =
      detail::recorder.sweeping != nullptr || detail::recorder.nested_forward != nullptr;
  return detail::sweep({loss}, {seed},
                       {.retain = options.retain || is_nested,
                        .create_graph = options.create_graph,
                        .targets = targets});
}

}  // namespace

Gradients backward(const Tensor& loss, const BackwardOptions& options) {
  return sweep_from("backward", loss, std::nullopt, options);
}

Gradients detail::backward_to(const Tensor& loss, TensorList targets,
                              const BackwardOptions& options) {
  return sweep_from("backward", loss, targets, options);
}

std::vector<Tensor> grad(const Tensor& y, TensorList xs, const BackwardOptions& options) {
  for (std::size_t i = 0; i < xs.size(); ++i) {
    if (!xs[i].tracked())
      fail("grad: tensor {} is not tracked; use track(x) before the forward pass", i);
  }
  const detail::InternalPaths hidden(y, xs);
  Gradients gradients = y.tracked() || !options.allow_unused
                            ? sweep_from("grad", y, hidden.targets(), options)
                            : Gradients();
  hidden.add_to(gradients, options.create_graph);
  std::vector<Tensor> results;
  results.reserve(xs.size());
  for (const Tensor& x : xs) {
    if (!options.allow_unused && !gradients.contains(x)) {
      fail("grad: the result does not depend on tensor {}; pass {{.allow_unused = true}} for zeros",
           results.size());
    }
    results.push_back(gradients.get_or_zeros(x));
  }
  return results;
}

std::vector<Tensor> grad(const Tensor& y, std::initializer_list<Tensor> xs,
                         const BackwardOptions& options) {
  return grad(y, TensorList(xs), options);
}

Tensor grad(const Tensor& y, const Tensor& x, const BackwardOptions& options) {
  return grad(y, TensorList(&x, 1), options)[0];
}

}  // namespace spool
