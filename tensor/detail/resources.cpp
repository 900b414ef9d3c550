#include <algorithm>
#include <fstream>
#include <limits>
#include <string>
#include <vector>

#include <sched.h>
#include <unistd.h>

#include <spool/tensor/detail/resources.hpp>

namespace spool::detail {
namespace {

namespace fs = std::filesystem;

constexpr double unlimited = std::numeric_limits<double>::infinity();

/// Version 2 writes "quota period" or "max period". Version 1 has a file for each, and -1 for
/// "max".
double own_quota(const fs::path& group) {
  double quota = 0, period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : unlimited;
}

/// Each version has one number. Version 2 may write "max".
double own_memory(const fs::path& group) {
  for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
    if (double bytes = 0; std::ifstream(group / name) >> bytes) return bytes;
  }
  return unlimited;
}

using Limit = double (*)(const fs::path& group);

/// A group is bound by all those above it. A container may have its own mounted as the top one,
/// while `group` still names it as the host does.
double least_above(fs::path folder, const fs::path& group, Limit own) {
  double least = own(folder);
  for (const fs::path& name : group.relative_path()) least = std::min(least, own(folder /= name));
  return least;
}

double least_limit(const fs::path& root, const std::string& controller, Limit own) {
  const fs::path mounts = root / "sys/fs/cgroup";
  std::ifstream memberships(root / "proc/self/cgroup");
  double least = unlimited;
  // Each line is "number:controllers:group", with no controllers in version 2.
  for (std::string number, controllers, group; std::getline(memberships, number, ':') &&
                                               std::getline(memberships, controllers, ':') &&
                                               std::getline(memberships, group);) {
    if (controllers.empty()) least = std::min(least, least_above(mounts, group, own));
    if (("," + controllers + ",").find("," + controller + ",") != std::string::npos)
      least = std::min(least, least_above(mounts / controller, group, own));
  }
  return least;
}

/// The call fails if the kernel's mask is longer than ours, and one set holds only 1,024.
int allowed_processors() {
  for (std::vector<cpu_set_t> sets(1); sets.size() <= 1024; sets.resize(2 * sets.size())) {
    const std::size_t bytes = sets.size() * sizeof(cpu_set_t);
    if (sched_getaffinity(0, bytes, sets.data()) == 0) return CPU_COUNT_S(bytes, sets.data());
  }
  return 1;
}

}  // namespace

double cpu_quota(const fs::path& root) { return least_limit(root, "cpu", own_quota); }

int usable_processors(const fs::path& root) {
  // Rounded down, because threads that overspend a quota are all stopped until its next period.
  return static_cast<int>(std::clamp<double>(cpu_quota(root), 1, allowed_processors()));
}

std::size_t usable_memory(const fs::path& root) {
  const auto installed = static_cast<double>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  return static_cast<std::size_t>(std::min(installed, least_limit(root, "memory", own_memory)));
}

}  // namespace spool::detail
