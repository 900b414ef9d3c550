#include <spool/tensor/backends/gpu/kernel_store.hpp>

#include "on_gpu.hpp"

namespace fs = std::filesystem;

struct WithOwnCache : OnGpu {
  /// What a new process would compile, to give the right result.
  std::int64_t compilations_of_a_run(const fs::path& cache,
                                     const Watchers& watchers = {.before_loading = [] {}}) const {
    const fs::path usual = gpu::KernelStore::users_folder();
    setenv("SPOOL_KERNEL_CACHE", cache.c_str(), 1);
    const Device device = watched(false, watchers);
    setenv("SPOOL_KERNEL_CACHE", usual.empty() ? "off" : usual.c_str(), 1);
    BOOST_TEST(sum(square(to(tensor({1.0, 2.0, 3.0}), device))).item() == 14);
    return device.statistics().compilations;
  }
};

BOOST_FIXTURE_TEST_SUITE(stored_kernels, WithOwnCache)

BOOST_AUTO_TEST_CASE(a_second_run_compiles_nothing) {
  BOOST_TEST(compilations_of_a_run(folder / "a/b") > 0);
  BOOST_TEST(compilations_of_a_run(folder / "a/b") == 0);
}

BOOST_AUTO_TEST_CASE(a_damaged_stale_or_unwritable_cache_only_costs_time) {
  const std::int64_t all = compilations_of_a_run(folder);
  for (const std::uintmax_t kept : {0, 100}) {
    for (const auto& entry : fs::directory_iterator(folder)) fs::resize_file(entry, kept);
    BOOST_TEST(compilations_of_a_run(folder) == all);
    BOOST_TEST(compilations_of_a_run(folder) == 0);
  }
  const auto refuse = [] { throw gpu::DriverFailure("it is of another version"); };
  BOOST_TEST(compilations_of_a_run(folder, {.before_loading = refuse}) == all);
  BOOST_TEST(compilations_of_a_run(write("file", "") / "below") == all);
}

BOOST_AUTO_TEST_CASE(those_used_longest_ago_make_room) {
  const fs::path other = write("notes.txt", std::string(99'000, 'x'));
  gpu::KernelStore store(folder, 32'000);
  for (int k = 0; k < 100; ++k) {
    // Files' times are coarse.
    for (const auto& entry : fs::directory_iterator(folder))
      fs::last_write_time(entry, entry.last_write_time() - std::chrono::seconds(1));
    store.keep(std::to_string(k), std::string(1000, 'k'));
    BOOST_TEST(store.find("0").has_value());
  }
  std::uintmax_t bytes = 0;
  for (const auto& entry : fs::directory_iterator(folder)) bytes += entry.file_size();
  BOOST_TEST(bytes - fs::file_size(other) <= 32'000);
  BOOST_TEST((store.find("99") && !store.find("1")));
}

BOOST_AUTO_TEST_SUITE_END()
