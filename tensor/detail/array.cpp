#include <new>

#include <spool/tensor/detail/array.hpp>
#include <spool/tensor/detail/pool.hpp>

namespace spool::detail {
namespace {

constexpr std::size_t view_bytes = sizeof(Array) + sizeof(Strides);

std::size_t owner_bytes(Size numel, DType dtype) {
  return sizeof(Array) + static_cast<std::size_t>(numel * item_size(dtype));
}

Shared<Array> make_owner(const Shape& shape, Size numel, DType dtype) {
  std::byte* block = pool::allocate(owner_bytes(numel, dtype));
  auto* array = new (block) Array(shape, numel, dtype);
  array->data = block + sizeof(Array);
  return Shared(array);
}

}  // namespace

Strides row_major_strides(const Shape& shape) {
  Strides strides = shape;
  Size stride = 1;
  for (Size axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

Strides Array::strides() const { return contiguous ? row_major_strides(shape) : view_strides(); }

void Array::drop_packings() noexcept {
  Packing* packing = packings.load(std::memory_order_relaxed);
  packings.store(nullptr, std::memory_order_relaxed);
  while (packing != nullptr) {
    Packing* next = packing->next;
    pool::deallocate(reinterpret_cast<std::byte*>(packing), packing->bytes);
    packing = next;
  }
}

Shared<Array> make_array(const Shape& shape, DType dtype) {
  return make_owner(shape, shape.numel(), dtype);
}

Shared<Array> make_array_like(const Array& other) {
  return make_owner(other.shape, other.numel, other.dtype);
}

Shared<Array> make_view(Array& source, const Shape& shape, const Strides& strides, Size offset) {
  const Size numel = shape.numel();
  std::byte* block = pool::allocate(view_bytes);
  auto* view = new (block) Array(shape, numel, source.dtype);
  new (block + sizeof(Array)) Strides(strides);
  view->base = Shared<Array>::join(&source.owner());
  view->data = source.data + (numel == 0 ? 0 : offset * item_size(source.dtype));
  Size expected = 1;
  for (Size axis = shape.size(); numel != 0 && axis-- > 0;) {
    view->contiguous &= shape[axis] == 1 || strides[axis] == expected;
    expected *= shape[axis];
  }
  return Shared(view);
}

void destroy(Array* array) noexcept {
  const std::size_t bytes = array->base ? view_bytes : owner_bytes(array->numel, array->dtype);
  if (array->is_weight) array->drop_packings();
  array->~Array();
  pool::deallocate(reinterpret_cast<std::byte*>(array), bytes);
}

}  // namespace spool::detail
