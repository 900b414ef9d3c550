#pragma once

#include <spool/autograd/derivatives.hpp>

namespace spool::detail {

/// `jvp` of a function that reads the values of some Parameters.
Jvp jvp_in_parameters(FunctionRef<Tensor()> f, TensorList parameters, TensorList directions,
                      const DerivativeOptions& options);

}  // namespace spool::detail
