#pragma once

#include <string>
#include <string_view>

#include <spool/autograd/parameters/declarations.hpp>

namespace spool::detail {
struct ModeAccess;
}

/// What makes a struct a module.
namespace spool::nn {

/// A width that `initialize`, or loading, will fix.
inline constexpr Size infer = detail::unknown_size;

/// State that is saved but not trained, such as a running mean: a Parameter without a gradient.
class Buffer : public detail::CellHandle {
 public:
  Buffer() = default;
  explicit Buffer(const Tensor& value) : CellHandle(Role::buffer, value, {}) {}
  Buffer(const Shape& shape, Initializer initializer, DType dtype = default_dtype())
      : CellHandle(Role::buffer, shape, std::move(initializer), dtype, {}) {}
  template <class Value>
    requires(std::same_as<Value, Tensor> || detail::Number<Value>)
  detail::use_with_slice_or_assign operator=(const Value&) const = delete;  // w.assign(x)
};

/// The training flag of a layer that behaves differently in evaluation. It starts true.
class Mode {
 public:
  Mode();

  /// False after `set_training(model, false)`.
  bool training() const { return flag_.item() != 0; }
  /// `training()`.
  explicit operator bool() const { return training(); }

 private:
  friend struct detail::ModeAccess;
  Buffer flag_;
};

class Visitor;

/// Any struct with `void visit(nn::Visitor&) const`, which `SPOOL_FIELDS` writes.
template <class T>
concept Module = requires(const T& module, Visitor& visitor) { module.visit(visitor); };

}  // namespace spool::nn

namespace spool::detail {

template <class T>
constexpr bool is_field() {
  if constexpr (nn::Module<T> || std::derived_from<T, CellHandle> || std::same_as<T, nn::Mode>) {
    return true;
  } else if constexpr (requires { typename T::mapped_type; }) {
    return is_field<typename T::mapped_type>();
  } else if constexpr (requires(T t) { t.has_value(); } || requires(T t) { t.begin(); }) {
    if constexpr (requires { typename T::value_type; }) return is_field<typename T::value_type>();
  }
  return false;
}

/// A module, a Parameter, a Buffer or a Mode; or a vector, array, optional or map of those.
template <class T>
concept Field = is_field<T>();

}  // namespace spool::detail

namespace spool::nn {

/// Walks a module's fields. A module's `visit` calls it on each; a subclass says what to do with
/// them.
class Visitor {
 public:
  virtual ~Visitor() = default;

  /// An empty name adds nothing to the path.
  template <class Field>
  void operator()(std::string_view name, const Field& field) {
    static_assert(
        detail::Field<Field>,
        "a field is a Parameter, nn::Buffer, nn::Mode or module, or a std::vector, "
        "array, optional or map of those. Make a Tensor a Parameter, or an nn::Buffer if it "
        "is not trained; leave anything else out");
    if constexpr (detail::Field<Field>) enter(name, -1, field);
  }

  /// Of the field being visited, as `blocks.0.weight`.
  std::string path() const;

 protected:
  /// Called at each Parameter that is not absent.
  virtual void on_parameter(const Parameter& /*parameter*/) {}
  /// Called at each Buffer that is not absent.
  virtual void on_buffer(const Buffer& /*buffer*/) {}
  /// Called at each Mode.
  virtual void on_mode(const Mode& /*mode*/) {}

 private:
  virtual void on_module(detail::Footprint /*module*/) {}

  /// One step of the path, on the stack. Paths are spelled out only on demand.
  struct Step {
    [[gnu::noinline]] Step(Visitor& owner, std::string_view field_name, Size position);
    Step(const Step&) = delete;
    Step& operator=(const Step&) = delete;
    ~Step() { visitor.innermost_ = outer; }

    Visitor& visitor;
    std::string_view name;
    Size index;
    const Step* outer;
  };

  template <class Field>
  void enter(std::string_view name, Size index, const Field& field) {
    const Step step(*this, name, index);
    if constexpr (Module<Field>) {
      on_module(detail::Footprint::of(field));
      field.visit(*this);
    } else if constexpr (std::derived_from<Field, Parameter>) {
      if (field.defined()) on_parameter(field);
    } else if constexpr (std::derived_from<Field, Buffer>) {
      if (field.defined()) on_buffer(field);
    } else if constexpr (std::same_as<Field, Mode>) {
      on_mode(field);
    } else if constexpr (requires { field.has_value(); }) {
      if (field.has_value()) enter({}, -1, *field);
    } else if constexpr (requires { std::to_string(field.begin()->first); }) {
      for (const auto& [key, item] : field) enter(std::to_string(key), -1, item);
    } else if constexpr (requires { typename Field::mapped_type; }) {
      for (const auto& [key, item] : field) enter(key, -1, item);
    } else {
      for (Size position = 0; const auto& item : field) enter({}, position++, item);
    }
  }

  const Step* innermost_ = nullptr;
};

/// An argument that takes any module, or any other field such as a Parameter or a vector of them.
/// It refers to what it is given.
class ModuleRef {
 public:
  template <class Field>
    requires(!std::same_as<Field, ModuleRef> && detail::Field<Field>)
  ModuleRef(const Field& field)
      : field_(reinterpret_cast<const Erased*>(&field)),
        visit_([](const Erased* erased, Visitor& visitor) {
          visitor({}, *reinterpret_cast<const Field*>(erased));
        }) {}

  /// Shows its fields to a visitor.
  void visit(Visitor& visitor) const { visit_(field_, visitor); }

 private:
  struct Erased;

  const Erased* field_;
  void (*visit_)(const Erased*, Visitor&);
};

/// A Parameter, and the path at which a module declares it.
using NamedParameter = detail::NamedParameter;

/// In visiting order. A tied parameter is listed once, at its first path.
std::vector<NamedParameter> named_parameters(ModuleRef model);

}  // namespace spool::nn

namespace spool::detail {

/// Removes the first name from a list such as `"gate, body"`, and returns it.
constexpr std::string_view next_field_name(std::string_view& names) {
  names.remove_prefix(names.find_first_not_of(", "));
  const std::string_view name = names.substr(0, names.find_first_of(", "));
  names.remove_prefix(name.size());
  return name;
}

template <class... Fields>
void visit_fields([[maybe_unused]] nn::Visitor& visitor, [[maybe_unused]] std::string_view names,
                  const Fields&... fields) {
  (visitor(next_field_name(names), fields), ...);
}

Declared declared_in(nn::ModuleRef model);

template <Field Model>
struct Declarations<Model> {
  static Declared of(const Model& model) { return declared_in(model); }
};

}  // namespace spool::detail

/// Makes a struct a module, whose fields are the listed members under their own names.
#define SPOOL_FIELDS(...)                                                                  \
  void visit(::spool::nn::Visitor& spool_visitor) const {                                  \
    ::spool::detail::visit_fields(spool_visitor, #__VA_ARGS__ __VA_OPT__(, ) __VA_ARGS__); \
  }
