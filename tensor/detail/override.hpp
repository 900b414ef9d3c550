#pragma once

#include <type_traits>
#include <utility>

namespace spool::detail {

/// Gives a variable another value while it lives. Those of one variable may end in any order, as
/// guards on the heap do: the latest that lives decides, and with none the variable is as before.
template <class T>
class Override {
 public:
  /// `latest` belongs to the variable, and starts as null.
  Override(T& variable, Override*& latest, std::type_identity_t<T> value)
      : variable_(variable),
        latest_(latest),
        hidden_(std::exchange(variable, value)),
        earlier_(std::exchange(latest, this)) {}
  Override(const Override&) = delete;
  Override& operator=(const Override&) = delete;

  ~Override() {
    T* value = &variable_;
    Override** link = &latest_;
    for (; *link != this; link = &(*link)->earlier_) value = &(*link)->hidden_;
    *value = hidden_;
    *link = earlier_;
  }

 private:
  T& variable_;
  Override*& latest_;
  T hidden_;
  Override* earlier_;
};

}  // namespace spool::detail
