#pragma once

#include <spool/autograd/parameters/nested.hpp>
#include <spool/tensor/detail/function_ref.hpp>

/// Trading time for memory.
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
  const auto run = [&] {
    return detail::call_with(std::as_const(f), std::tie(std::as_const(inputs)...));
  };
  std::optional<decltype(run())> result;
  detail::run_checkpointed(
      [&] { return detail::places_in<detail::TensorRole::results>(result.emplace(run())); },
      [f, inputs...] { return detail::tensors_in(detail::call_with(f, std::tie(inputs...))); });
  return std::move(result).value();
}

}  // namespace spool
