#include <spool/nn/kv_cache.hpp>
#include <spool/tensor/detail/fail.hpp>

namespace spool::nn {

using detail::fail;

namespace {

void require_same_but_for_time(std::string_view what, const Tensor& held, const Tensor& added) {
  if (!held.defined()) return;
  Shape shape = added.shape();
  shape[-2] = held.size(-2);
  if (shape != held.shape()) {
    fail("KVCache: the new {} are {}, but it holds {}; each layer and batch needs its own cache",
         what, added.shape(), held.shape());
  }
}

}  // namespace

void KVCache::append(const Tensor& new_keys, const Tensor& new_values) {
  if (new_keys.rank() < 2 || new_values.rank() < 2 || new_keys.size(-2) != new_values.size(-2)) {
    fail("KVCache: the keys {} and values {} are not [..., time, width] with one time",
         new_keys.shape(), new_values.shape());
  }
  require_same_but_for_time("keys", keys_.value(), new_keys);
  require_same_but_for_time("values", values_.value(), new_values);
  const Size before = length();
  keys_.append(new_keys);
  try {
    values_.append(new_values);
  } catch (...) {
    keys_.truncate(before);
    throw;
  }
}

void KVCache::truncate(Size count) {
  if (count < 0 || count > length())
    fail("KVCache: cannot keep {} tokens of the {} that it holds", count, length());
  keys_.truncate(count);
  values_.truncate(count);
}

}  // namespace spool::nn
