#pragma once

#include <spool/tensor/backends/batcher/batcher.hpp>
#include <spool/tensor/layout/shapes.hpp>
#include <spool/tensor/primitives/arithmetic.hpp>
#include <spool/tensor/primitives/derived.hpp>

namespace spool::detail::batcher {

namespace p = primitives;

/// The latest level among some operands, of which at least one is batched.
class Examples {
 public:
  explicit Examples(const auto&... operands) {
    const auto admit = [this](const Tensor& x) {
      const Batch* batch = batch_in(x);
      if (batch != nullptr && batch->level.number >= level.number) level = batch->level;
    };
    (p::for_each_tensor(operands, admit), ...);
  }

  bool vary_in(const Tensor& x) const {
    return batch_in(x) != nullptr && batch_in(x)->level == level;
  }

  /// `[examples, shape...]`, where an undefined tensor stays so.
  Tensor of(const Tensor& x) const { return x.defined() ? stacked(x, level) : x; }
  Shape of(const Shape& shape) const { return prefixed(level.size, shape); }

  Tensor aligned(const Tensor& x, Size rank) const { return stacked_to_broadcast(x, level, rank); }

  /// With the examples merged into axis 0 or 1, as its outer part.
  Tensor merged(const Tensor& x, Size axis) const {
    const Tensor all = of(x);
    return p::reshaped(axis == 0 ? all : p::transposed(all, 0, 1),
                       resized(x.shape(), axis, level.size * x.size(axis)));
  }

  Tensor wrap(const Tensor& all) const { return all.defined() ? batched(all, level) : all; }
  template <std::size_t Count>
  std::array<Tensor, Count> wrap(std::array<Tensor, Count> results) const {
    for (Tensor& result : results) result = wrap(result);
    return results;
  }

  /// The reverse of `merged`, where each example has `size` on that axis.
  Tensor wrap_merged(const Tensor& all, Size axis, Size size) const {
    const Tensor apart = p::reshaped(all, spliced(all.shape(), axis, {level.size, size}));
    return wrap(axis == 0 ? apart : p::transposed(apart, 0, 1));
  }

  /// Lets `write` change all the examples of `target`, in place if nobody else can see them.
  void update(Tensor& target, const auto& write) const {
    Tensor all = of(std::exchange(target, {}));
    p::make_writable(all);
    write(all);
    target = wrap(all);
  }

  /// Stacks `body(example)`, each of whose results has `shape` and the dtype of `like`.
  Tensor one_by_one(const Tensor& like, const Shape& shape, const auto& body) const {
    std::vector<Tensor> results;
    results.reserve(level.size);
    for (Size example = 0; example < level.size; ++example) results.push_back(body(example));
    return wrap(results.empty() ? p::filled(like.device(), of(shape), 0.0, like.dtype())
                                : p::joined(results, 0, of(shape)));
  }

  Level level{};
};

/// Where one example's axis lies among those of all.
inline Size shifted(Size axis) { return axis < 0 ? axis : axis + 1; }

/// The rule for a primitive that takes leading axes as they come.
auto over_leading_axes(const auto& primitive, const auto&... arguments) {
  const Examples examples(arguments...);
  const auto for_all = [&]<class T>(const T& argument) {
    if constexpr (std::same_as<T, Tensor>) {
      return examples.of(argument);
    } else {
      return argument;
    }
  };
  return examples.wrap(primitive(for_all(arguments)...));
}

}  // namespace spool::detail::batcher
