#pragma once

#include <spool/autograd/gradients.hpp>

/// Limiting the size of a step.
namespace spool::optim {

/// Scales the gradients down, if need be, so that the joint Euclidean norm of the Parameters' is at
/// most `limit`; without Parameters, that of all. Returns the norm that they had. If that is not
/// finite, it leaves them as they are.
double clip_grad_norm(Gradients& gradients, double limit);

}  // namespace spool::optim
