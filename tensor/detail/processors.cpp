#include <algorithm>
#include <fstream>
#include <limits>
#include <string>

#include <sched.h>

#include <spool/tensor/detail/processors.hpp>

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

/// A group is bound by all those above it. A container may have its own mounted as the top one,
/// while `group` still names it as the host does.
double least_quota(fs::path folder, const fs::path& group) {
  double least = own_quota(folder);
  for (const fs::path& name : group.relative_path())
    least = std::min(least, own_quota(folder /= name));
  return least;
}

}  // namespace

double cpu_quota(const fs::path& root) {
  const fs::path mounts = root / "sys/fs/cgroup";
  std::ifstream memberships(root / "proc/self/cgroup");
  double least = unlimited;
  // Each line is "number:controllers:group", with no controllers in version 2.
  for (std::string number, controllers, group; std::getline(memberships, number, ':') &&
                                               std::getline(memberships, controllers, ':') &&
                                               std::getline(memberships, group);) {
    if (controllers.empty()) least = std::min(least, least_quota(mounts, group));
    if (("," + controllers + ",").find(",cpu,") != std::string::npos)
      least = std::min(least, least_quota(mounts / "cpu", group));
  }
  return least;
}

int usable_processors(const fs::path& root) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0) return 1;
  // Rounded down, because threads that overspend a quota are all stopped until its next period.
  return static_cast<int>(std::clamp<double>(cpu_quota(root), 1, CPU_COUNT(&allowed)));
}

}  // namespace spool::detail
