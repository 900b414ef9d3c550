#include <array>
#include <mutex>
#include <unordered_set>

#include <fmt/format.h>

#include <spool/autograd/op_name.hpp>

namespace spool {

const char* OpName::intern(std::string_view name) {
  // An op is recorded under the same name again and again, which should take no lock.
  constinit thread_local std::array<std::string_view, 64> recent;
  std::string_view& guess = recent[std::hash<std::string_view>()(name) % recent.size()];
  if (guess.data() != nullptr && guess == name) return guess.data();
  // Never destroyed, since a tape entry may outlive every static object.
  static auto& names = *new std::unordered_set<std::string>;
  constinit static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  guess = *names.emplace(name).first;
  return guess.data();
}

std::string to_string(const OpName& op) {
  return fmt::format("{} ({}:{})", op.text, op.location.file, op.location.line);
}

// The build shortens the paths of spool's own sources to start at these folders.
bool detail::is_built_in(const OpName& op) {
  const std::string_view file = op.location.file;
  return file.starts_with("autograd/") || file.starts_with("distributions/");
}

}  // namespace spool
