#pragma once

namespace spool::detail {

/// While one lives, no device rounds the factors of a product, whatever it has been allowed.
class ExactProducts {
 public:
  ExactProducts();
  ExactProducts(const ExactProducts&) = delete;
  ExactProducts& operator=(const ExactProducts&) = delete;
  ~ExactProducts();

  static bool are_required();
};

}  // namespace spool::detail
