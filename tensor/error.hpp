#pragma once

#include <stdexcept>

namespace spool {

/// The base of everything that spool throws.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace spool
