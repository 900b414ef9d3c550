// A module with a mistake, for extension_host.cpp to load.

#include <spool/autograd/ops.hpp>
#include <spool/tensor/create.hpp>

extern "C" bool is_blamed() {
  constexpr int line = __LINE__ + 2;
  try {
    spool::ones({4}) + spool::ones({5});
  } catch (const spool::Error& error) {
    const auto place = error.location();
    return place && place->line == line;
  }
  return false;
}
