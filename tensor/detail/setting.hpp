#pragma once

#include <type_traits>
#include <utility>

namespace spool::detail {

/// Gives a variable another value while it lives.
template <class T>
class Setting {
 public:
  Setting(T& variable, std::type_identity_t<T> value)
      : variable_(variable), outer_(std::exchange(variable, value)) {}
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;
  ~Setting() { variable_ = outer_; }

 private:
  T& variable_;
  T outer_;
};

}  // namespace spool::detail
