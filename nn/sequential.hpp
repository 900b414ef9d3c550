#pragma once

#include <functional>

#include <spool/nn/visitor.hpp>

namespace spool::nn {

/// A copy of any module or function from a Tensor to a Tensor.
class Layer {
 public:
  Layer(Tensor (*function)(const Tensor&)) : call_(function) {}

  template <class F>
    requires(std::is_class_v<F> && !std::same_as<F, Layer> &&
             std::is_invocable_r_v<Tensor, const F&, const Tensor&>)
  Layer(F layer) : call_(Holder<F>{std::move(layer)}) {
    static_assert(
        Module<F> || !requires(Visitor& visitor) { layer.visit(visitor); },
        "visit must be const, or this layer's parameters would never be found");
    if constexpr (Module<F>)
      visit_ = [](const Layer& self, Visitor& visitor) { self.as<F>().visit(visitor); };
  }

  template <class F>
    requires(!std::invocable<const F&, const Tensor&> && std::invocable<F&, const Tensor&>)
  Layer(F /*layer*/) {
    static_assert(std::invocable<const F&, const Tensor&>,
                  "a layer's operator() must be const; keep changing state in an nn::Buffer");
  }

  Tensor operator()(const Tensor& x) const { return call_(x); }

  void visit(Visitor& visitor) const {
    if (visit_ != nullptr) visit_(*this, visitor);
  }

  /// What it holds, which must be an `F`: `model.layers[0].as<nn::Linear>().weight`.
  template <class F>
  const F& as() const {
    const auto* holder = call_.target<Holder<F>>();
    if (holder == nullptr) throw Error("Layer::as: the layer is of another type");
    return holder->layer;
  }

 private:
  template <class F>
  struct Holder {
    F layer;
    Tensor operator()(const Tensor& x) const { return layer(x); }
  };

  std::function<Tensor(const Tensor&)> call_;
  void (*visit_)(const Layer&, Visitor&) = nullptr;
};

/// Modules and plain functions, applied in turn: `Sequential{Linear(4, 8), tanh, Linear(8, 1)}`.
/// Their paths are their positions.
struct Sequential {
  Sequential() = default;
  Sequential(std::initializer_list<Layer> list) : layers(list) {}
  template <std::convertible_to<Layer>... Layers>
    requires(sizeof...(Layers) > 1)
  explicit Sequential(Layers... list) : layers{Layer(std::move(list))...} {}

  Tensor operator()(const Tensor& x) const;
  void visit(Visitor& visitor) const { visitor({}, layers); }

  std::vector<Layer> layers;
};

/// `x + body(x)`.
struct Residual {
  explicit Residual(Layer inner) : body(std::move(inner)) {}

  Tensor operator()(const Tensor& x) const;

  Layer body;
  SPOOL_FIELDS(body)
};

/// Merges axes; by default, all but the batch.
struct Flatten {
  explicit Flatten(Size first_axis = 1, Size last_axis = -1) : first(first_axis), last(last_axis) {}

  Tensor operator()(const Tensor& x) const;

  Size first, last;
  SPOOL_FIELDS()
};

}  // namespace spool::nn
