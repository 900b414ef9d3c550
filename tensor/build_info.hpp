#pragma once

#include <string>

/// Which build is running.
namespace spool {

/// The loaded BLAS, the vector instructions and the thread count, on one line.
std::string build_info();

}  // namespace spool
