#pragma once

#include <filesystem>

/// The processors and the memory that this process may use.
namespace spool::detail {

/// How many processors' worth of time the control groups of this process allow it, as a container's
/// limit sets them; infinity if there is no limit. `root` holds `proc` and `sys`.
double cpu_quota(const std::filesystem::path& root);

/// How many threads can run at once: the processors that this process may use, within its quota.
int usable_processors(const std::filesystem::path& root = "/");

/// In bytes: the machine's, or less if a control group would kill the process before that.
std::size_t usable_memory(const std::filesystem::path& root = "/");

}  // namespace spool::detail
