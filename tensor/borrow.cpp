#include <cstring>

#include <spool/tensor/borrow.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/io/detail/encoding.hpp>
#include <spool/tensor/primitives/derived.hpp>

namespace spool::detail {
namespace {

struct Loan final : Storage {
  explicit Loan(std::shared_ptr<const void> its_owner)
      : Storage(Device::cpu()), owner(std::move(its_owner)) {}

  std::shared_ptr<const void> owner;
};

Tensor gathered_copy(const Foreign& array, const Encoding& encoding) {
  Tensor result = uninitialized(array.shape, encoding.dtype());
  const Size run = array.shape.empty() ? 1 : array.shape[-1],
             step = array.shape.empty() ? 0 : array.strides[-1];
  std::string bytes(result.numel() * encoding.bytes, '\0');
  for (Size first = 0; first < result.numel(); first += run) {
    const char* row = static_cast<const char*>(array.data) +
                      layout::offset_of(first, array.shape, array.strides, array.shape.size());
    for (Size k = 0; k < run; ++k)
      std::memcpy(&bytes[(first + k) * encoding.bytes], row + k * step, encoding.bytes);
  }
  decode_into(result, bytes, encoding);
  return result;
}

}  // namespace

Tensor borrow_foreign(const Foreign& array, std::shared_ptr<const void> owner) {
  const Encoding encoding{array.kind, array.item_bytes};
  if (!encoding.is_known())
    fail("its elements have {} bits, and spool has no such dtype of their kind",
         8 * encoding.bytes);
  const DType dtype = encoding.dtype();
  if (array.shape.numel() == 0) return uninitialized(array.shape, dtype);
  if (array.data == nullptr) fail("borrow: the address of the elements of {} is null", array.shape);
  bool can_share = encoding == Encoding::of(dtype) &&
                   reinterpret_cast<std::uintptr_t>(array.data) % encoding.bytes == 0;
  Strides strides = array.strides;
  Size extent = 1;
  for (Size axis = 0; axis < strides.size(); ++axis) {
    const Size bytes = array.shape[axis] == 1 ? 0 : array.strides[axis];
    can_share &= bytes >= 0 && bytes % encoding.bytes == 0;
    strides[axis] = bytes / encoding.bytes;
    extent += (array.shape[axis] - 1) * strides[axis];
  }
  if (!can_share) return gathered_copy(array, encoding);
  // The mark keeps every op from writing there.
  auto* data =
      const_cast<std::byte*>(static_cast<const std::byte*>(array.data));  // NOLINT(*-const-cast)
  const Tensor all = TensorAccess::make(
      make_array_over(std::make_unique<Loan>(std::move(owner)), data, {extent}, dtype));
  array_of(all).holder = Array::Holder::lender;
  return layout::view(all, array.shape, strides);
}

Tensor borrow_strided(const void* data, DType dtype, const Shape& shape, const Shape& strides,
                      std::shared_ptr<const void> owner) {
  const Encoding encoding = Encoding::of(dtype);
  Foreign array{data, encoding.kind, encoding.bytes, shape, strides};
  for (Size axis = 0; axis < shape.size(); ++axis) array.strides[axis] *= encoding.bytes;
  return borrow_foreign(array, std::move(owner));
}

Tensor borrow_rows(const void* data, std::size_t count, DType dtype, const Shape& shape,
                   std::shared_ptr<const void> owner) {
  if (std::cmp_not_equal(count, shape.numel()))
    fail("borrow: {} elements do not fill the shape {}", count, shape);
  return borrow_strided(data, dtype, shape, row_major_strides(shape), std::move(owner));
}

Tensor readable(std::string_view op, const Tensor& x) {
  refuse_batched(op, x);
  has_read_elements = true;
  return moved(x, Device::cpu());
}

Tensor exportable(std::string_view op, const Tensor& x) {
  Tensor value = readable(op, x);
  if (array_of(value).owner().is_weight()) return primitives::copied(value);
  // Others may be waiting to read it.
  if (array_of(value).owner().owners > (array_of(value).base ? 1 : 2)) fusion::compute_all();
  return value;
}

Tensor exportable_copy(const Tensor& x) { return primitives::copied(x); }

void require_dtype(std::string_view op, const Tensor& x, DType dtype) {
  if (x.dtype() != dtype)
    fail("{}: asked for {} but the tensor is {}; convert it with to(x, dtype)", op, dtype,
         x.dtype());
}

}  // namespace spool::detail
