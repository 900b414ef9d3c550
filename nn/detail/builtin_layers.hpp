#pragma once

#include <map>

#include <spool/nn/config.hpp>

namespace spool::detail {

std::map<std::string, nn::LayerBuilder> builtin_layers();

}  // namespace spool::detail
