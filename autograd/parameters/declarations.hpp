#pragma once

#include <optional>
#include <string>

#include <spool/autograd/parameter.hpp>
#include <spool/tensor/detail/running_layer.hpp>

namespace spool::detail {

/// A Parameter, and the path at which a module declares it.
struct NamedParameter {
  /// As `blocks.0.weight`.
  std::string path;
  /// It shares its value with the module's.
  Parameter parameter;
};

struct NamedModule {
  std::string path;
  Footprint footprint;
};

/// What a module's `visit` meets.
struct Declared {
  std::vector<NamedParameter> parameters;
  /// Those of its Buffers and Modes too.
  std::vector<const Cell*> cells;
  /// It, and the modules in it, each before its own fields.
  std::vector<NamedModule> modules;

  void add_argument(int position, const Declared& own);
};

/// If `F` is a module, `of(module)` is its `Declared`. nn/ specialises this.
template <class F>
struct Declarations {};

template <class F>
concept Declaring = requires(const F& module) { Declarations<F>::of(module); };

/// Adds what an argument declares, under its position.
template <class T>
void declare_argument(Declared& declared, int position, const T& argument) {
  if constexpr (Declaring<T>) declared.add_argument(position, Declarations<T>::of(argument));
}

/// What a module and its arguments declare; nothing for a plain function.
template <class F, class... Arguments>
std::optional<Declared> declared_by(const F& f, const Arguments&... arguments) {
  if constexpr (Declaring<F>) {
    Declared declared = Declarations<F>::of(f);
    [[maybe_unused]] int position = 0;
    (declare_argument(declared, position++, arguments), ...);
    return declared;
  } else {
    return std::nullopt;
  }
}

}  // namespace spool::detail
