#pragma once

#include <spool/tensor/io/detail/input.hpp>

namespace spool::detail {

/// Reads one array, which must be all of `input`.
Tensor read_npy(Input& input, Conversion conversion);

/// Reads an array that is one short string of ASCII.
std::string read_npy_word(Input& input);

/// All that comes before the elements of `x`.
std::string npy_header(const Tensor& x);

}  // namespace spool::detail
