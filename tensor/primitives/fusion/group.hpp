#pragma once

#include <spool/tensor/kernels/fused/program.hpp>
#include <spool/tensor/primitives/fusion/node.hpp>

namespace spool::detail::fusion {

/// What a function such as `exp` costs, or reading a tensor from memory, in additions.
inline constexpr Size cost_of_function = 12;

/// The nodes that one pass computes. It needs nothing more of the graph.
struct Group {
  /// One value for each output.
  pool::Vector<Tensor> run() const;
  /// As `sub, square, mean`.
  std::string ops() const;
  /// Whether the kernel would have few enough arguments for its device.
  bool fits_device() const;

  Device device;
  kernels::fused::Program program;
  Nodes outputs{};
  pool::Vector<const char*> names{};
};

/// The next pass on the way to the values of some nodes; nothing if they all have one. It may add
/// to `wanted`.
std::optional<Group> next_group(Nodes& wanted);

}  // namespace spool::detail::fusion
