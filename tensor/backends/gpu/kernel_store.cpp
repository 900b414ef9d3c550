#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <random>
#include <vector>

#include <fmt/format.h>
#include <xxhash.h>

#include <spool/tensor/backends/gpu/kernel_store.hpp>

namespace spool::detail::gpu {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t digest_length = 32;

std::string digest_of(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

/// A file begins with this, and goes on with the binary.
std::string seal_of(std::string_view key, std::string_view binary) {
  return digest_of(digest_of(key) + digest_of(binary));
}

}  // namespace

fs::path KernelStore::users_folder() {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return fs::path(value == nullptr ? "" : value);
  };
  if (const fs::path own = variable("SPOOL_KERNEL_CACHE"); !own.empty())
    return own == "off" ? "" : own;
  for (const fs::path& caches : {variable("XDG_CACHE_HOME"), variable("HOME") / ".cache"}) {
    if (caches.is_absolute()) return caches / "spool/kernels";
  }
  return {};
}

fs::path KernelStore::path_for(std::string_view key) const {
  return folder_ / (digest_of(key) + ".kernel");
}

std::optional<std::string> KernelStore::find(std::string_view key) const try {
  const fs::path path = path_for(key);
  std::error_code ignored;
  if (!is_on() || !fs::is_regular_file(path, ignored) || fs::file_size(path) > most_bytes_)
    return {};
  std::string bytes(fs::file_size(path), '\0');
  std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes));
  std::string binary = bytes.substr(std::min(digest_length, bytes.size()));
  if (!bytes.starts_with(seal_of(key, binary))) return {};
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
  return binary;
} catch (const std::runtime_error&) {
  return {};
}

void KernelStore::keep(std::string_view key, std::string_view binary) try {
  const std::uintmax_t bytes = digest_length + binary.size(), allowance = most_bytes_ / 16;
  if (binary.empty() || bytes > allowance) return;
  // What is in it gets run, so it is for this user alone.
  if (fs::create_directories(folder_)) fs::permissions(folder_, fs::perms::owner_all);
  if (bytes > room_) {
    trim_to(most_bytes_ - allowance);
    room_ = allowance;
  }
  room_ -= bytes;
  // Nobody sees half of it. If this process is killed, the draft is trimmed like any other.
  const fs::path draft = path_for(fmt::format("{}{}", key, std::random_device()()));
  std::ofstream(draft, std::ios::binary) << seal_of(key, binary) << binary;
  fs::rename(draft, path_for(key));
} catch (const std::runtime_error&) {
  return;
}

void KernelStore::trim_to(std::uintmax_t bytes) const {
  std::vector<std::tuple<fs::file_time_type, std::uintmax_t, fs::path>> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_)) {
    // Another process may be trimming too.
    std::error_code is_gone;
    const std::uintmax_t size = entry.file_size(is_gone);
    if (!is_gone && entry.path().extension() == ".kernel")
      files.emplace_back(entry.last_write_time(is_gone), size, entry.path());
  }
  std::ranges::sort(files, std::greater());
  std::uintmax_t total = 0;
  for (const auto& [time, size, path] : files) {
    total += size;
    if (total > bytes) fs::remove(path);
  }
}

}  // namespace spool::detail::gpu
