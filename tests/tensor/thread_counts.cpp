#include <spool/tensor/detail/resources.hpp>

#include "support.hpp"

struct ControlGroups : Fixture {
  /// The quota of a process whose `/proc/self/cgroup` has `memberships`, among these files.
  double quota(const std::string& memberships,
               const std::map<std::string, std::string>& files) const {
    std::filesystem::remove_all(folder / "sys");
    std::filesystem::create_directories(folder / "proc/self");
    write("proc/self/cgroup", memberships);
    for (const auto& [name, text] : files) {
      std::filesystem::create_directories((folder / "sys/fs/cgroup" / name).parent_path());
      write("sys/fs/cgroup/" + name, text);
    }
    return detail::cpu_quota(folder);
  }
};

BOOST_FIXTURE_TEST_SUITE(thread_counts, ControlGroups)

BOOST_AUTO_TEST_CASE(a_containers_quota_is_found_in_either_version_of_cgroups) {
  BOOST_TEST(quota("0::/\n", {{"cpu.max", "150000 100000\n"}}) == 1.5);
  BOOST_TEST(quota("5:cpuset:/other\n4:cpu,cpuacct:/docker/1f\n0::/\n",
                   {{"cpu/cpu.cfs_quota_us", "100000\n"}, {"cpu/cpu.cfs_period_us", "50000\n"}}) ==
             2);
}

BOOST_AUTO_TEST_CASE(the_tightest_of_the_groups_above_counts) {
  BOOST_TEST(quota("0::/pods/a:b/c\n", {{"pods/cpu.max", "800000 100000\n"},
                                        {"pods/a:b/cpu.max", "300000 100000\n"},
                                        {"pods/a:b/c/cpu.max", "max 100000\n"},
                                        {"pods/other/cpu.max", "100000 100000\n"}}) == 3);
}

BOOST_AUTO_TEST_CASE(without_a_quota_there_is_no_limit) {
  BOOST_TEST(detail::cpu_quota(folder / "absent") == inf);
  BOOST_TEST(quota("0::/\n", {{"cpu.max", "max 100000\n"}}) == inf);
  BOOST_TEST(quota("0::/\n", {{"cpu.max", ""}}) == inf);
  BOOST_TEST(quota("1:cpu:/\n", {{"cpu/cpu.cfs_quota_us", "-1\n"},
                                 {"cpu/cpu.cfs_period_us", "100000\n"}}) == inf);
}

BOOST_AUTO_TEST_CASE(only_the_whole_processors_of_a_quota_are_used_and_at_least_one) {
  const int unlimited = detail::usable_processors(folder / "absent");
  for (const auto& [limit, wanted] :
       {std::pair{"20 100", 1}, {"190 100", 1}, {"900000 100", unlimited}}) {
    quota("0::/\n", {{"cpu.max", limit}});
    BOOST_TEST(detail::usable_processors(folder) == wanted);
  }
}

BOOST_AUTO_TEST_CASE(a_containers_memory_is_found_in_either_version_of_cgroups) {
  const auto memory = [&](const std::string& memberships, const char* file, const char* text) {
    quota(memberships, {{file, text}});
    return detail::usable_memory(folder);
  };
  BOOST_TEST(memory("0::/a/b\n", "a/memory.max", "1048576\n") == 1 << 20);
  BOOST_TEST(memory("3:memory:/\n", "memory/memory.limit_in_bytes", "4096\n") == 4096);
  BOOST_TEST(memory("0::/\n", "memory.max", "max\n") == detail::usable_memory(folder / "absent"));
}

BOOST_AUTO_TEST_SUITE_END()
