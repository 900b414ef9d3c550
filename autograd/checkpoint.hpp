#pragma once

#include <spool/autograd/detail/nested.hpp>
#include <spool/tensor/detail/function_ref.hpp>

namespace spool {
namespace detail {
void run_checkpointed(FunctionRef<std::vector<Tensor*>()> run,
                      std::function<std::vector<Tensor>()> rerun);
}

/// `f(inputs...)`, with nothing inside it kept for the backward pass, which runs it again. The
/// second run sees the same default generator, Parameters, Buffers and Modes as the first, and
/// changes none of them. `f` is copied; whatever it refers to must outlive the backward pass.
template <class F, class... Inputs>
auto checkpoint(F f, Inputs... inputs) {
  std::optional<std::decay_t<decltype(f(inputs...))>> result;
  detail::run_checkpointed(
      [&] { return detail::places_in<detail::Holding::results>(result.emplace(f(inputs...))); },
      [f, inputs...] { return detail::tensors_in(f(inputs...)); });
  return std::move(result).value();
}

}  // namespace spool
