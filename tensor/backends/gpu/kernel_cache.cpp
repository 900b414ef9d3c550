#include <cstdlib>
#include <filesystem>
#include <fstream>

#include <spool/tensor/backends/gpu/kernel_cache.hpp>
#include <spool/tensor/backends/gpu/prelude.hpp>
#include <spool/tensor/detail/fail.hpp>

namespace spool::detail::gpu {
namespace {

constexpr std::size_t most_counted_bundles = 1 << 14;

/// A model's few dozen bundles are compiled when they first recur. A program whose graphs keep
/// changing must ask ever more often, up to where the launches saved pay for the compiler's time.
Size requests_to_compile(std::size_t compiled) {
  return Size{2} << std::min<std::size_t>(compiled / 64, 11);
}

std::string_view key_of(std::span<const Routine* const> routines) {
  return {reinterpret_cast<const char*>(routines.data()), routines.size_bytes()};
}

void keep_if_asked(const std::string& name, const std::string& text) {
  const char* folder = std::getenv("SPOOL_KERNEL_FOLDER");
  if (folder == nullptr || *folder == '\0') return;
  const auto path = std::filesystem::path(folder) /
                    fmt::format("{}.{:016x}.cl", name, std::hash<std::string>()(text));
  std::error_code found_by_the_write;
  std::filesystem::create_directories(folder, found_by_the_write);
  if (!(std::ofstream(path) << text << std::flush))
    fail("SPOOL_KERNEL_FOLDER: cannot write {}", path.string());
}

}  // namespace

KernelCache::Compiled& KernelCache::compiled(Driver& driver, std::string_view key,
                                             FunctionRef<Routine()> write) {
  if (const auto found = routines_.find(key); found != routines_.end()) return found->second;
  Compiled fresh{write(), nullptr};
  fresh.alone = compile(driver, std::array<const Routine*, 1>{&fresh});
  return routines_.emplace(key, std::move(fresh)).first->second;
}

Kernel* KernelCache::ask_for_bundle(Driver& driver, std::span<const Routine* const> routines) {
  const std::string_view key = key_of(routines);
  if (const auto found = bundles_.find(key); found != bundles_.end()) return found->second.get();
  if (requests_.size() > most_counted_bundles) requests_.clear();
  Size& requests = requests_[std::string(key)];
  if (++requests < requests_to_compile(bundles_.size())) return nullptr;
  requests = 0;
  try {
    return bundles_.emplace(key, compile(driver, routines)).first->second.get();
  } catch (const std::bad_alloc&) {
    return nullptr;
  } catch (const DriverFailure&) {
    give_up_bundle(routines);
    return nullptr;
  }
}

void KernelCache::give_up_bundle(std::span<const Routine* const> routines) {
  bundles_[std::string(key_of(routines))] = nullptr;
}

std::unique_ptr<Kernel> KernelCache::compile(Driver& driver,
                                             std::span<const Routine* const> routines) {
  const KernelSource source = kernel_of(routines);
  const std::string text =
      fmt::format("#define GROUP_SIZE {}\ntypedef {} wide;\n{}\n{}", offer_.group_size,
                  offer_.has_f64 ? "double" : "float", prelude, source.text);
  keep_if_asked(source.name, text);
  const std::string key = store_.is_on() ? driver.fingerprint() + text : "";
  if (const auto binary = store_.find(key)) {
    try {
      return driver.load(source.name, *binary);
    } catch (const DriverFailure&) {  // NOLINT(bugprone-empty-catch): it is stale, and is replaced.
    }
  }
  ++compilations_;
  std::unique_ptr<Kernel> kernel = driver.compile(source.name, text);
  if (store_.is_on()) store_.keep(key, kernel->binary());
  return kernel;
}

}  // namespace spool::detail::gpu
