#pragma once

#include <dlpack/dlpack.h>

#include <spool/tensor/borrow.hpp>

/// To and from DLPack, in the CPU's memory. `spool.hpp` leaves this header out.
namespace spool {
namespace detail {

/// `kDLBool`, which came with DLPack 0.8.
inline constexpr std::uint8_t dlpack_boolean = 6;

inline Foreign::Kind kind_in_dlpack(const DLDataType& type) {
  using enum Foreign::Kind;
  if (type.lanes == 1 && type.bits % 8 == 0) {
    switch (type.code) {
      case kDLInt: return signed_integer;
      case kDLUInt: return unsigned_integer;
      case kDLFloat: return ieee_float;
      case kDLBfloat: return brain_float;
      case dlpack_boolean: return boolean;
      default: break;
    }
  }
  throw_error(
      "from_dlpack: spool takes booleans, integers and real floats, not the type with the code " +
      std::to_string(type.code) + " and " + std::to_string(type.bits * type.lanes) + " bits");
}

}  // namespace detail

/// Takes `managed` over, even if this throws, and borrows its elements as `borrow` does. They are
/// copied only if spool lacks their dtype, such as i32, or if a stride is negative.
inline Tensor from_dlpack(DLManagedTensor* managed) {
  if (managed == nullptr) detail::throw_error("from_dlpack: the pointer is null");
  std::shared_ptr<DLManagedTensor> owner(managed, [](DLManagedTensor* self) {
    if (self->deleter != nullptr) self->deleter(self);
  });
  const DLTensor& array = managed->dl_tensor;
  if (array.device.device_type != kDLCPU && array.device.device_type != kDLCUDAHost)
    detail::throw_error(
        "from_dlpack: the tensor is on a GPU or another device; move it to the CPU first");
  const Shape shape = std::vector<Size>(array.shape, array.shape + std::max(array.ndim, 0));
  Shape strides = detail::row_major_strides(shape);
  for (Size axis = 0; axis < shape.size(); ++axis)
    strides[axis] =
        (array.strides == nullptr ? strides[axis] : array.strides[axis]) * (array.dtype.bits / 8);
  return detail::borrow_foreign(
      {static_cast<const char*>(array.data) + array.byte_offset,
       detail::kind_in_dlpack(array.dtype), array.dtype.bits / 8, shape, strides},
      std::move(owner));
}

/// The elements of `x` as they lie, until the caller calls the result's `deleter`. Writing to them
/// would change every Tensor that shares them. Only a Parameter's, or those on another device, are
/// copied.
inline DLManagedTensor* to_dlpack(const Tensor& x) {
  struct Export {
    Tensor value;
    std::vector<std::int64_t> shape, strides;
    DLManagedTensor managed{.dl_tensor = {.device = {kDLCPU, 0}}};
  };
  const Tensor value = detail::exportable("to_dlpack", x);
  const detail::Array& array = detail::array_of(value);
  const Shape strides = array.strides();
  auto* own =
      new Export{value, {array.shape.begin(), array.shape.end()}, {strides.begin(), strides.end()}};
  const int code = array.dtype == DType::bf16      ? int{kDLBfloat}
                   : array.dtype == DType::i64     ? int{kDLInt}
                   : array.dtype == DType::boolean ? int{detail::dlpack_boolean}
                                                   : int{kDLFloat};
  own->managed = {{array.data,
                   {kDLCPU, 0},
                   static_cast<int>(value.rank()),
                   {static_cast<std::uint8_t>(code),
                    static_cast<std::uint8_t>(8 * detail::item_size(array.dtype)), 1},
                   own->shape.data(),
                   own->strides.data(),
                   0},
                  own,
                  [](DLManagedTensor* self) { delete static_cast<Export*>(self->manager_ctx); }};
  return &own->managed;
}

}  // namespace spool
