#pragma once

#include <cstddef>

#include <spool/tensor/detail/pool.hpp>
#include <spool/tensor/detail/shared.hpp>
#include <spool/tensor/device.hpp>
#include <spool/tensor/dtype.hpp>
#include <spool/tensor/shape.hpp>

namespace spool::detail {

/// Steps between neighbours along each axis, in elements. Never negative.
using Strides = Shape;

struct Array;
void destroy(Array* array) noexcept;

struct Packing;

/// Owns elements that lie elsewhere: on a device or in somebody's container, in a `vmap`'s batch,
/// or in the future.
struct Storage {
  enum class Kind : std::uint8_t { elements, batch, pending };

  explicit Storage(Device its_device, Kind its_kind = Kind::elements)
      : device(its_device), kind(its_kind) {}
  virtual ~Storage() = default;

  Device device;
  Kind kind;
};

/// Where a view's elements lie among those of its base.
struct Placement {
  Strides strides;
  /// Of the first element. On the CPU, `data` already counts it.
  Size start;
};

/// The value of a tensor, in one pooled block. What follows this header is the elements if the
/// array owns them, a `Placement` if it is a view, and otherwise a pointer to its `Storage`.
struct alignas(64) Array : Counted {
  /// Who has a claim on the elements, besides the tensors that show them. A view of borrowed ones
  /// has that mark too.
  enum class Holder : std::uint8_t { nobody, parameter, lender };

  Array(const Shape& sizes, Size count, DType type) : dtype(type), numel(count), shape(sizes) {}

  DType dtype;
  /// Never so off the CPU, which keeps those arrays out of every fast path at no cost.
  bool contiguous = true;
  std::atomic<Holder> holder{Holder::nobody};
  /// How many kernels have read a weight since it was written, up to a few.
  std::atomic<std::uint8_t> reads{0};
  Size numel;
  /// Null off the CPU, under `vmap`, and if it is pending.
  std::byte* data = nullptr;
  /// The array that owns a view's elements.
  Shared<Array> base;
  std::atomic<Packing*> packings{nullptr};
  Shape shape;

  /// A weight is likely to be multiplied again.
  bool is_weight() const { return holder.load(std::memory_order_relaxed) == Holder::parameter; }
  /// Its elements may change at any time, and spool must not change them.
  bool is_borrowed() const { return holder.load(std::memory_order_relaxed) == Holder::lender; }
  bool is_held() const { return holder.load(std::memory_order_relaxed) != Holder::nobody; }
  bool is_on_cpu() const { return data != nullptr; }
  bool is_batched() const { return !is_on_cpu() && storage().kind == Storage::Kind::batch; }
  bool is_pending() const { return !is_on_cpu() && storage().kind == Storage::Kind::pending; }
  Device device() const { return is_on_cpu() ? Device::cpu() : storage().device; }
  Storage& storage() const {
    return **reinterpret_cast<Storage* const*>((base ? base.get() : this) + 1);
  }
  Array& owner() { return base ? *base : *this; }
  Strides strides() const;
  Size start() const { return base ? placement().start : 0; }
  /// Only a view has these.
  const Placement& placement() const { return *reinterpret_cast<const Placement*>(this + 1); }
  const Strides& view_strides() const { return placement().strides; }
  void drop_packings() noexcept;
};

inline std::size_t owner_bytes(Size numel, DType dtype) {
  return sizeof(Array) + static_cast<std::size_t>(numel * item_size(dtype));
}

/// An array whose `numel` elements are yet to be written.
[[gnu::always_inline]] inline Shared<Array> make_array(const Shape& shape, Size numel,
                                                       DType dtype) {
  std::byte* block = pool::allocate(owner_bytes(numel, dtype));
  auto* array = new (block) Array(shape, numel, dtype);
  array->data = block + sizeof(Array);
  return Shared(array);
}

/// Row-major elements that `storage` holds at `data`, or off the CPU if that is null.
Shared<Array> make_array_over(std::unique_ptr<Storage> storage, std::byte* data, const Shape& shape,
                              DType dtype);

/// A view of `source`'s elements that starts `offset` elements after its first.
Shared<Array> make_view(Array& source, const Shape& shape, const Strides& strides, Size offset);

Strides row_major_strides(const Shape& shape);

/// What a tensor knows of its tape entry.
struct Link : Counted {};
void destroy(Link* link) noexcept;

}  // namespace spool::detail
