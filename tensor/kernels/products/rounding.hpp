#pragma once

#include <spool/tensor/kernels/matrix.hpp>

/// f32 products whose factors are rounded to bf16 while they are packed. A term from the first half
/// of the depth shares a float with one from the second, so the tiles see a product half as deep.
namespace spool::kernels {

enum class Bf16 : std::uint8_t { off, native, emulated };

/// For all threads. `native` is `off` on a CPU that lacks the instruction.
void use_bf16(Bf16 how);
Bf16 bf16_in_use();

/// Whether some products round their factors. It is settled once, so that panels are read as they
/// were written.
template <class T>
class Rounding {
 public:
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
  Bf16 how_;
};

}  // namespace spool::kernels
