#pragma once

#include <spool/tensor/detail/setting.hpp>
#include <spool/tensor/primitives/backend.hpp>
#include <spool/tensor/primitives/fusion/pending.hpp>
#include <spool/tensor/primitives/levels.hpp>

/// Sends a primitive to the device of its operands.
namespace spool::detail::primitives {

/// Calls `visit` on each defined tensor in an argument.
template <class T>
[[gnu::always_inline]] inline void for_each_tensor(const T& argument, const auto& visit) {
  if constexpr (std::same_as<T, Tensor>) {
    if (argument.defined()) visit(argument);
  } else if constexpr (std::convertible_to<T, std::span<const Tensor>>) {
    for (const Tensor& x : argument) visit(x);
  }
}

[[gnu::always_inline]] inline bool are_on_cpu(const auto&... arguments) {
  bool all = true;
  (for_each_tensor(arguments, [&](const Tensor& x) { all &= array_of(x).is_on_cpu(); }), ...);
  return all;
}

/// Whether the elements of `x` can be read without waiting for a device, and are not batched.
inline bool is_readable(const Tensor& x) {
  return x.device() == Device::cpu() && batch_in(x) == nullptr;
}

/// Throws the error for operands on two devices. `op` may be empty.
[[noreturn]] void refuse_mixing(std::string_view op, const Tensor& a, Device of_a, const Tensor& b,
                                Device of_b);

/// Lets this thread's operands meet whatever their devices. A check sets it, since it tracks
/// tensors that the user did not, and moves those that it can to the reference.
extern constinit thread_local bool mixes_freely;

/// Whether an operand on `device` goes wherever the others are.
inline bool follows_others(const Tensor& x, Device device) {
  return device == Device::cpu() && (!x.tracked() || mixes_freely);
}

/// The one device of some operands, to which they are lifted, and computed if they are pending. If
/// any is batched, they stay as they are, and go to `vmap`'s backend.
class Operands {
 public:
  /// It keeps no operand, since a second owner would make a backend copy what it could write over.
  explicit Operands(const auto&... arguments) {
    const Tensor* placed = nullptr;
    (for_each_tensor(arguments, [&](const Tensor& x) { admit(x, placed); }), ...);
  }

  Device device() const { return device_; }
  /// Whether they go to the CPU's kernels, and so have no backend.
  bool are_for_cpu() const { return batcher_ == nullptr && device_ == Device::cpu(); }
  Backend& backend() const { return batcher_ != nullptr ? *batcher_ : Backend::of(device_); }

  Tensor lifted(const Tensor& x) const { return stays(x) ? x : moved(x, device()); }
  Tensor& lifted(Tensor& target) const {
    if (!stays(target)) target = moved(target, device());
    return target;
  }
  std::vector<Tensor> lifted(std::span<const Tensor> parts) const;
  template <class T>
    requires(!std::convertible_to<T&, std::span<const Tensor>> && !std::convertible_to<T&, Tensor>)
  static T& lifted(T& other) {
    return other;  // NOLINT(bugprone-return-const-ref-from-parameter)
  }

 private:
  /// `placed` is the first operand that cannot move.
  void admit(const Tensor& x, const Tensor*& placed);
  bool stays(const Tensor& x) const {
    return batcher_ != nullptr || !x.defined() ||
           (x.device() == device() && !fusion::is_pending(x));
  }

  Device device_ = Device::cpu();
  Backend* batcher_ = nullptr;
};

[[noreturn]] void refuse_for_memory(const Backend& backend);

decltype(auto) within_memory(const Backend& backend, const auto& work) try {
  return work();
} catch (const std::bad_alloc&) {
  refuse_for_memory(backend);
}

decltype(auto) launch(Backend& backend, const auto& work) {
  backend.count_launch();
  // A backend passes tensors from one of its methods to another, so they must have their elements.
  const Setting at_once(fusion::is_suspended,
                        fusion::is_suspended || backend.most_fused_arguments() > 0);
  return within_memory(backend, work);
}

/// A function that runs `Kernel` if its tensors are on the CPU, and otherwise their backend's
/// `Method`. `Lazy` gets the first try at a pending tensor.
template <auto Method, auto Kernel, auto Lazy = nullptr>
struct Primitive;

template <class Result, class... Arguments, Result (Backend::*Method)(Arguments...), auto Kernel,
          auto Lazy>
struct Primitive<Method, Kernel, Lazy> {
  [[gnu::always_inline]] Result operator()(Arguments... arguments) const {
    if (are_on_cpu(arguments...)) [[likely]]
      return Kernel(arguments...);
    return elsewhere(arguments...);
  }

 private:
  [[gnu::noinline]] static Result elsewhere(Arguments... arguments) {
    if constexpr (!std::is_null_pointer_v<decltype(Lazy)>) {
      if (Tensor pending = Lazy(arguments...); pending.defined()) return pending;
    }
    const Operands operands(arguments...);
    if (operands.are_for_cpu()) return Kernel(operands.lifted(arguments)...);
    Backend& backend = operands.backend();
    return launch(backend, [&] { return (backend.*Method)(operands.lifted(arguments)...); });
  }
};

/// The same for a primitive that takes no tensor, and is told the device first.
template <auto Method, auto Kernel>
struct Maker;

template <class... Arguments, Tensor (Backend::*Method)(Arguments...), auto Kernel>
struct Maker<Method, Kernel> {
  Tensor operator()(Device device, Arguments... arguments) const {
    if (device == Device::cpu()) [[likely]]
      return Kernel(arguments...);
    Backend& backend = Backend::of(device);
    return launch(backend, [&] { return (backend.*Method)(arguments...); });
  }
};

/// What `formula` gives for `Count` inputs: one term, or an array of them.
template <std::size_t Count>
auto on_terms(const auto& formula) {
  return [&]<std::size_t... I>(std::index_sequence<I...>) {
    return formula(Term::input(I)...);
  }(std::make_index_sequence<Count>{});
}

/// `Backend::map`, for inputs of which at least one is not on the CPU.
std::vector<Tensor> map_terms(std::span<const Term> terms, TensorList inputs, DType dtype);

/// `Backend::map_into`, likewise.
void map_terms_into(std::span<Tensor* const> targets, std::span<const Term> terms,
                    TensorList inputs);

/// Whether a pointwise op on these surely has a small result.
bool broadcast_to_few(std::span<const Tensor* const> inputs);

/// A formula with one result, for inputs that may be anywhere, batched or pending.
Tensor map_anywhere(std::span<Tensor> inputs, DType dtype, FunctionRef<Term()> term,
                    FunctionRef<Tensor()> on_cpu);

/// The same, where `on_cpu` takes the inputs.
template <std::same_as<Tensor>... Inputs>
Tensor map_by(const auto& formula, DType dtype, const auto& on_cpu, const Inputs&... inputs) {
  // The product of the sizes is a bound, but it could wrap.
  const bool are_few = (inputs.numel() | ...) < (1 << 20) && sizeof...(inputs) <= 3 &&
                       fusion::is_small((inputs.numel() * ...));
  if (are_on_cpu(inputs...) && (are_few || broadcast_to_few(std::array{&inputs...})))
    return on_cpu(inputs...);
  std::array all{inputs...};
  return map_anywhere(
      all, dtype, [&] { return on_terms<sizeof...(inputs)>(formula); },
      [&] { return std::apply(on_cpu, all); });
}

}  // namespace spool::detail::primitives

namespace spool {
namespace primitives = detail::primitives;
}
