#pragma once

#include <optional>
#include <variant>

#include <spool/autograd/ops/operand.hpp>

/// NumPy's indexing: `x[{0, Slice{1, 3}, ellipsis, new_axis}]`.
namespace spool {

/// Python's `start:stop:step`. `Slice{}` is a whole axis. A negative step makes a copy.
struct Slice {
  /// The first position. A negative one counts from the end.
  std::optional<Size> start = {};
  /// The first position to leave out.
  std::optional<Size> stop = {};
  /// From one position to the next.
  Size step = 1;
};

/// The type of `ellipsis`.
struct Ellipsis {};
/// As many whole axes as the other indices leave.
inline constexpr Ellipsis ellipsis;

/// The type of `new_axis`.
struct NewAxis {};
/// A new axis of size 1.
inline constexpr NewAxis new_axis;

/// An integer, a Slice, `ellipsis`, `new_axis`, an i64 tensor or a boolean mask. Tensors are
/// broadcast together and name single positions, as in PyTorch.
class Index : public std::variant<Size, Slice, Ellipsis, NewAxis, Tensor> {
 public:
  using variant::variant;
  template <std::unsigned_integral Integer>
    requires(!std::same_as<Integer, bool>)
  Index(Integer position) : variant(static_cast<Size>(position)) {}
};

/// A copy of `x` in which `x[indices]` is `value`, broadcast. Of repeated indices, the last wins.
/// The dtype is promoted as in `where`. Each call copies all of `x`, so `stack` is quicker at
/// making a tensor of many rows.
Tensor with_slice(const Tensor& x, std::initializer_list<Index> indices, const Operand& value);
/// The same. `x = with_slice(std::move(x), ...)` costs only the slice, if nothing else holds `x`.
Tensor with_slice(Tensor&& x, std::initializer_list<Index> indices, const Operand& value);

/// The elements of `x` where the boolean `mask`, broadcast with it, holds, as a vector.
Tensor masked_select(const Tensor& x, const Tensor& mask);

}  // namespace spool
