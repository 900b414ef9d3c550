#pragma once

#include <optional>
#include <string>

#include <spool/autograd/parameter.hpp>

namespace spool::detail {

/// A Parameter, and the path at which a module declares it.
struct NamedParameter {
  std::string path;
  Parameter parameter;
};

/// If `F` is a module, `of(module)` lists its parameters. nn/ specialises this.
template <class F>
struct Declarations {};

template <class F>
concept Declaring = requires(const F& module) { Declarations<F>::of(module); };

/// Adds what an argument declares, under its position.
template <class T>
void declare_argument(std::vector<NamedParameter>& declared, int position, const T& argument) {
  if constexpr (Declaring<T>) {
    for (const auto& [path, parameter] : Declarations<T>::of(argument))
      declared.push_back(
          {"argument " + std::to_string(position) + (path.empty() ? "" : '.' + path), parameter});
  }
}

/// What a module and its arguments declare; nothing for a plain function.
template <class F, class... Arguments>
std::optional<std::vector<NamedParameter>> declared_by(const F& f, const Arguments&... arguments) {
  if constexpr (Declaring<F>) {
    std::vector<NamedParameter> declared = Declarations<F>::of(f);
    [[maybe_unused]] int position = 0;
    (declare_argument(declared, position++, arguments), ...);
    return declared;
  } else {
    return std::nullopt;
  }
}

}  // namespace spool::detail
