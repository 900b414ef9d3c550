#include <mutex>
#include <unordered_set>

#include <fmt/format.h>

#include <spool/autograd/op_name.hpp>

namespace spool {

const char* OpName::intern(const std::string& name) {
  // Never destroyed, since a tape entry may outlive every static object.
  static auto& names = *new std::unordered_set<std::string>;
  constinit static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  return names.insert(name).first->c_str();
}

std::string to_string(const OpName& op) {
  return fmt::format("{} ({}:{})", op.text, op.location.file, op.location.line);
}

}  // namespace spool
