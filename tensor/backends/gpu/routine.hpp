#pragma once

#include <span>
#include <string>
#include <vector>

namespace spool::detail::gpu {

/// The work of one launch, as a function in the dialect of prelude.hpp. It may be run by more
/// groups than it needs, and leaves `scratch`, its group's local memory, free for the next.
struct Routine {
  struct Parameter {
    std::string type, name;
  };

  std::string name;
  std::vector<Parameter> parameters;
  /// The macros that it defines last until its end.
  std::string body;
};

struct KernelSource {
  std::string name, text;
};

/// A kernel in which each group runs the routines in turn. It takes all their arguments.
KernelSource kernel_of(std::span<const Routine* const> routines);

}  // namespace spool::detail::gpu
