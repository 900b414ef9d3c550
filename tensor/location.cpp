#include <array>
#include <atomic>
#include <mutex>
#include <unordered_set>

#include <spool/tensor/location.hpp>

namespace spool {

std::string detail::describe_place(const Location& location) {
  return location.file + (location.line == 0 ? "" : ':' + std::to_string(location.line));
}

const char* detail::intern(std::string_view text) {
  // An op is recorded under the same name again and again, which should take no lock.
  constinit static std::array<std::atomic<const std::string*>, 1024> recent;
  auto& guess = recent[std::hash<std::string_view>()(text) % recent.size()];
  if (const std::string* known = guess.load(std::memory_order_acquire);
      known != nullptr && *known == text)
    return known->c_str();
  // Never destroyed, since a tape entry may outlive every static object.
  static auto& texts = *new std::unordered_set<std::string>;
  constinit static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  const std::string& kept = *texts.emplace(text).first;
  guess.store(&kept, std::memory_order_release);
  return kept.c_str();
}

}  // namespace spool
