#include <spool/tensor/detail/array.hpp>

namespace spool::detail {
namespace {

constexpr std::size_t view_bytes = sizeof(Array) + sizeof(Strides);

/// Apart from `destroy`, so that the common case saves no registers.
[[gnu::noinline]] void destroy_with_parts(Array* array) noexcept {
  const std::size_t bytes = array->base ? view_bytes : owner_bytes(array->numel, array->dtype);
  if (array->is_weight()) array->drop_packings();
  array->~Array();
  pool::deallocate(reinterpret_cast<std::byte*>(array), bytes);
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

Shared<Array> make_view(Array& source, const Shape& shape, const Strides& strides, Size offset) {
  Size numel = 1;
  bool contiguous = true;
  for (Size axis = shape.size(); axis-- > 0;) {
    const Size size = shape.begin()[axis];
    contiguous &= size == 1 || strides.begin()[axis] == numel;
    numel *= size;
  }
  std::byte* block = pool::allocate(view_bytes);
  auto* view = new (block) Array(shape, numel, source.dtype);
  new (block + sizeof(Array)) Strides(strides);
  view->base = Shared<Array>::join(&source.owner());
  view->contiguous = contiguous || numel == 0;
  view->data = source.data + (numel == 0 ? 0 : offset * item_size(source.dtype));
  return Shared(view);
}

void destroy(Array* array) noexcept {
  if (array->base || array->is_weight()) return destroy_with_parts(array);
  pool::deallocate(reinterpret_cast<std::byte*>(array), owner_bytes(array->numel, array->dtype));
}

}  // namespace spool::detail
