#pragma once

#include <spool/nn/kv_cache.hpp>

namespace spool::detail {

/// Runs `body`. If that throws, `cache` forgets the tokens that it added.
Tensor undoing_on_error(nn::KVCache& cache, const auto& body) {
  const Size length = cache.length();
  try {
    return body();
  } catch (...) {
    cache.truncate(length);
    throw;
  }
}

}  // namespace spool::detail
