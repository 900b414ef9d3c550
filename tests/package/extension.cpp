// A module that uses spool, for extension_host.cpp to load.

#include <array>

#include <spool/autograd/backward.hpp>
#include <spool/autograd/ops.hpp>
#include <spool/autograd/tracking.hpp>

/// glibc sets a little room aside for all such variables of the libraries that are loaded late.
/// This stands for the share of the others, such as OpenMP's runtime.
[[gnu::tls_model("initial-exec")]] thread_local std::array<char, 768> taken_by_others;

extern "C" double slope_of_cube(double at) {
  ++taken_by_others[0];
  const spool::Tensor x = spool::track(spool::full({1000}, at));
  return mean(grad(sum(x * x * x), x)).item();
}
