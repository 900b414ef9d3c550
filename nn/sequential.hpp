#pragma once

#include <functional>

#include <spool/autograd/ops/activations.hpp>
#include <spool/autograd/ops/normalization.hpp>
#include <spool/nn/visitor.hpp>

namespace spool::detail {

struct LayerAccess;

/// It is inline because an op may have one address in the library and another in the program.
template <class Argument>
auto with_default(Tensor (*op)(const Tensor&, Argument), Location location)
    -> Tensor (*)(const Tensor&) {
  if constexpr (std::same_as<Argument, Size>) {
    if (op == softmax) return [](const Tensor& x) { return softmax(x); };
    if (op == log_softmax) return [](const Tensor& x) { return log_softmax(x); };
    if (op == glu) return [](const Tensor& x) { return glu(x); };
  } else {
    if (op == leaky_relu) return [](const Tensor& x) { return leaky_relu(x); };
    if (op == elu) return [](const Tensor& x) { return elu(x); };
    if (op == normalize) return [](const Tensor& x) { return normalize(x); };
  }
  throw_error(
      "Layer: the function at " + describe_place(location) +
      " takes a second argument; wrap it in a lambda, as [](const Tensor& x) { return f(x, 2); }");
}

}  // namespace spool::detail

/// Layers that are made of others.
namespace spool::nn {

/// A copy of any module or function from a Tensor to a Tensor.
class Layer {
 public:
  Layer(Tensor (*function)(const Tensor&), Location location = Location::here())
      : call_(function), location_(location) {}

  /// `softmax`, `log_softmax`, `glu`, `leaky_relu`, `elu` or `normalize`, with its default
  /// argument. A pointer to a function carries no defaults, so any other is an error: wrap it in a
  /// lambda.
  template <class Argument>
    requires(std::same_as<Argument, Size> || std::same_as<Argument, double>)
  Layer(Tensor (*op)(const Tensor&, Argument), Location location = Location::here())
      : Layer(detail::with_default(op, location), location) {}

  template <class F>
    requires(std::is_class_v<F> && !std::same_as<F, Layer> &&
             std::is_invocable_r_v<Tensor, const F&, const Tensor&>)
  Layer(F layer, Location location = Location::here())
      : call_(Holder<F>{std::move(layer)}), location_(location) {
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

  /// Applies the layer.
  Tensor operator()(const Tensor& x) const {
    const detail::RunningLayer running(*this, location_);
    return call_(x);
  }

  /// Shows its fields to a visitor.
  void visit(Visitor& visitor) const {
    if (visit_ != nullptr) visit_(*this, visitor);
  }

  /// What it holds, which must be an `F`: `model.layers[0].as<nn::Linear>().weight`.
  template <class F>
  const F& as() const {
    const auto* holder = call_.target<Holder<F>>();
    if (holder == nullptr) detail::throw_error("Layer::as: the layer is of another type");
    return holder->layer;
  }

 private:
  friend struct detail::LayerAccess;

  template <class F>
  struct Holder {
    F layer;
    Tensor operator()(const Tensor& x) const { return layer(x); }
  };

  std::function<Tensor(const Tensor&)> call_;
  void (*visit_)(const Layer&, Visitor&) = nullptr;
  Location location_;
};

/// Modules and plain functions, applied in turn: `Sequential{Linear(4, 8), tanh, Linear(8, 1)}`.
/// Their paths are their positions.
struct Sequential {
  Sequential() = default;
  Sequential(std::initializer_list<Layer> list) : layers(list) {}
  template <std::convertible_to<Layer>... Layers>
    requires(sizeof...(Layers) > 1)
  explicit Sequential(Layers... list) : layers{Layer(std::move(list))...} {}

  /// Applies the layer.
  Tensor operator()(const Tensor& x) const;
  /// Shows its fields to a visitor.
  void visit(Visitor& visitor) const { visitor({}, layers); }

  /// In the order in which they run.
  std::vector<Layer> layers;
};

/// `x + body(x)`.
struct Residual {
  explicit Residual(Layer inner) : body(std::move(inner)) {}

  /// Applies the layer.
  Tensor operator()(const Tensor& x) const;

  /// It must keep the shape.
  Layer body;
  SPOOL_FIELDS(body)
};

/// Merges axes; by default, all but the batch.
struct Flatten {
  explicit Flatten(Size first_axis = 1, Size last_axis = -1, Location location = Location::here())
      : first(first_axis), last(last_axis), location_(location) {}

  /// Applies the layer.
  Tensor operator()(const Tensor& x) const;

  /// The ends of the range of axes that is merged.
  Size first, last;
  SPOOL_FIELDS()

 private:
  Location location_;
};

}  // namespace spool::nn
