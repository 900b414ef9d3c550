#pragma once

#include <unordered_map>

#include <spool/tensor/detail/pool.hpp>

namespace spool::detail::pool {

template <class Key, class Value>
using Map = std::unordered_map<Key, Value, std::hash<Key>, std::equal_to<>,
                               Allocator<std::pair<const Key, Value>>>;

}  // namespace spool::detail::pool
