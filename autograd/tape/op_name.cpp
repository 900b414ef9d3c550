#include <fmt/format.h>

#include <spool/autograd/op_name.hpp>

namespace spool {

std::string to_string(const OpName& op) {
  return fmt::format("{} ({})", op.text, detail::describe_place(op.location));
}

// The build shortens the paths of spool's own sources to start at these folders.
bool detail::is_built_in(const OpName& op) {
  const std::string_view file = op.location.file;
  return file.starts_with("autograd/") || file.starts_with("distributions/") ||
         file.starts_with("solvers/");
}

}  // namespace spool
