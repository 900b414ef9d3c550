#include <array>
#include <mutex>
#include <unordered_set>

#include <spool/tensor/location.hpp>

namespace spool {

std::string detail::describe_place(const Location& location) {
  return location.file + (location.line == 0 ? "" : ':' + std::to_string(location.line));
}

const char* detail::intern(std::string_view text) {
  // An op is recorded under the same name again and again, which should take no lock.
  constinit thread_local std::array<std::string_view, 64> recent;
  std::string_view& guess = recent[std::hash<std::string_view>()(text) % recent.size()];
  if (guess.data() != nullptr && guess == text) return guess.data();
  // Never destroyed, since a tape entry may outlive every static object.
  static auto& texts = *new std::unordered_set<std::string>;
  constinit static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  guess = *texts.emplace(text).first;
  return guess.data();
}

}  // namespace spool
