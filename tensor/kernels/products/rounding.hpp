#pragma once

#include <spool/tensor/kernels/matrix.hpp>

/// f32 products whose factors are rounded to bf16 while they are packed. A term from the first half
/// of the depth shares a float with one from the second, so the tiles see a product half as deep.
namespace spool::kernels {

enum class Bf16 : std::uint8_t { off, native, emulated };

/// For tests, on any CPU: where bf16 is allowed, plain arithmetic stands in for the instruction.
void emulate_bf16(bool emulates);
/// For an op that this thread calls.
Bf16 bf16_in_use();

/// Whether an op's products round their factors. That is settled once, on the thread that calls it,
/// so it does not depend on how the work is shared out.
template <class T>
class Rounding {
 public:
  /// None.
  Rounding() = default;
  /// For `[m, k]` by `[k, n]`. A thin product would spend more on rounding than it saves.
  Rounding(Size m, Size k, Size n)
      : how_(std::same_as<T, float> && m >= 16 && k >= 16 && n >= 16 ? bf16_in_use() : Bf16::off) {}

  explicit operator bool() const { return how_ != Bf16::off; }

  /// Makes the panels of a `[depth, columns]` matrix ready for `multiply`, where they lie.
  void prepare(T* panels, Size depth, Size columns) const;

  /// Writes the prepared panels of `b`, on all threads.
  void pack(const Matrix<const T>& b, T* panels) const;

  /// `panels` is the prepared form of `product.b`, or null.
  void multiply(const Product<T>& product, const T* panels) const;

  /// `result = start + a * b`, for a `b` that exists only as its prepared panels.
  void multiply(const Matrix<const T>& a, const T* panels, const Matrix<T>& result,
                const Matrix<const T>& start = {.column_stride = 0}) const {
    multiply({a, {panels, a.columns, result.columns, 0, 0}, result, start}, panels);
  }

 private:
  Bf16 how_ = Bf16::off;
};

}  // namespace spool::kernels
