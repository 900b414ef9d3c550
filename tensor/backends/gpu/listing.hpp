#pragma once

#include <spool/tensor/backends/gpu/launch.hpp>

namespace spool::detail::gpu {

/// The dtype in which a formula of these inputs is worked out, for a result of `dtype`.
DType working_type(TensorList inputs, DType dtype);

/// Terms as a list of C statements. Their constants become arguments of the launch, so that a new
/// learning rate needs no new kernel.
class Listing {
 public:
  Listing(Launch& launch, DType dtype);

  /// Lists whatever of `term` is new, and returns its place.
  std::size_t add(const Term& term);

  /// The statements that the terms at `places` need. `input(k)` spells input `k`.
  std::string statements(std::span<const std::size_t> places,
                         FunctionRef<std::string(std::size_t)> input) const;
  static std::string variable(std::size_t place);

 private:
  /// All of a node but a constant's value, which makes it part of the kernel's key.
  struct Code {
    std::uint16_t operation, number;
    /// Their places.
    std::array<std::uint16_t, 3> operands;
  };

  std::uint16_t listed(const Term::Node& node);

  Launch& launch_;
  DType dtype_;
  pool::Vector<const Term::Node*> nodes_;
  pool::Vector<Code> codes_;
};

}  // namespace spool::detail::gpu
