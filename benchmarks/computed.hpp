#pragma once

#include <spool/tensor/primitives/fusion/pending.hpp>

/// A large result that is dropped unread would otherwise never be worked out.
inline spool::Tensor computed(spool::Tensor x) {
  if (spool::detail::fusion::is_pending(x)) spool::detail::fusion::compute(std::array{&x});
  return x;
}
