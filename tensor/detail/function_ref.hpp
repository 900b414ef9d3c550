#pragma once

#include <type_traits>
#include <utility>

namespace spool::detail {

template <class Signature>
class FunctionRef;

/// Refers to a callable that outlives it. Unlike `std::function`, it never allocates.
template <class Result, class... Arguments>
class FunctionRef<Result(Arguments...)> {
 public:
  template <class F>
    requires std::is_invocable_r_v<Result, const F&, Arguments...>
  FunctionRef(const F& callable)
      : callable_(reinterpret_cast<const Erased*>(&callable)),
        call_([](const Erased* erased, Arguments... arguments) -> Result {
          return (*reinterpret_cast<const F*>(erased))(std::forward<Arguments>(arguments)...);
        }) {}

  Result operator()(Arguments... arguments) const {
    return call_(callable_, std::forward<Arguments>(arguments)...);
  }

 private:
  struct Erased;

  const Erased* callable_;
  Result (*call_)(const Erased*, Arguments...);
};

}  // namespace spool::detail
