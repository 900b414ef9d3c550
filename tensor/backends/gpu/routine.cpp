// Writes a kernel around its routines.

#include <algorithm>

#include <fmt/ranges.h>

#include <spool/tensor/backends/gpu/routine.hpp>

namespace spool::detail::gpu {
namespace {

std::string function_text(const Routine& routine, std::string_view name) {
  std::string text = fmt::format("\nFUNCTION void {}(IN_LOCAL long* scratch", name);
  for (const auto& [type, parameter] : routine.parameters)
    text += fmt::format(",\n    {} {}", type, parameter);
  text += fmt::format(") {{{}\n}}\n", routine.body);
  constexpr std::string_view define = "#define ";
  for (std::string_view rest = routine.body; rest.find(define) != std::string_view::npos;) {
    rest.remove_prefix(rest.find(define) + define.size());
    text += fmt::format("#undef {}\n", rest.substr(0, rest.find_first_of("( ")));
  }
  return text;
}

}  // namespace

KernelSource kernel_of(std::span<const Routine* const> routines) {
  std::string functions;
  std::vector<std::string> parameters, calls;
  for (const Routine* routine : routines) {
    const std::size_t first_use = std::ranges::find(routines, routine) - routines.begin();
    const std::string function = fmt::format("{}_{}", routine->name, first_use);
    if (first_use == calls.size()) functions += function_text(*routine, function);
    std::string arguments = "scratch";
    for (const Routine::Parameter& parameter : routine->parameters) {
      arguments += fmt::format(", a{}", parameters.size());
      parameters.push_back(fmt::format("{} a{}", parameter.type, parameters.size()));
    }
    calls.push_back(fmt::format("{}({});", function, arguments));
  }
  const std::string name = "spool_" + (routines.size() == 1 ? routines[0]->name : "bundle");
  return {name,
          fmt::format("{}\nKERNEL void {}({}) {{\n  LOCAL long scratch[GROUP_SIZE];\n  {}\n}}\n",
                      functions, name, fmt::join(parameters, ", "),
                      fmt::join(calls, "\n  BARRIER;\n  "))};
}

}  // namespace spool::detail::gpu
