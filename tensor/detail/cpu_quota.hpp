#pragma once

#include <filesystem>

namespace spool::detail {

/// How many processors' worth of time the control groups of this process allow it, as a container's
/// limit sets them; infinity if there is no limit. `root` holds `proc` and `sys`.
double cpu_quota(const std::filesystem::path& root = "/");

}  // namespace spool::detail
