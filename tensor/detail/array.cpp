#include <spool/tensor/detail/array.hpp>

namespace spool::detail {
namespace {

constexpr std::size_t view_bytes = sizeof(Array) + sizeof(Placement);
constexpr std::size_t stored_bytes = sizeof(Array) + sizeof(Storage*);

bool holds_its_elements(const Array& array) {
  return array.data == reinterpret_cast<const std::byte*>(&array + 1);
}

/// Apart from `destroy`, so that the common case saves no registers.
[[gnu::noinline]] void destroy_with_parts(Array* array) noexcept {
  std::size_t bytes = view_bytes;
  if (array->is_weight()) array->drop_packings();
  if (!array->base && holds_its_elements(*array)) {
    bytes = owner_bytes(array->numel, array->dtype);
  } else if (!array->base) {
    bytes = stored_bytes;
    delete &array->storage();
  }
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

Strides Array::strides() const {
  return contiguous || !base ? row_major_strides(shape) : view_strides();
}

Shared<Array> make_array_over(std::unique_ptr<Storage> storage, std::byte* data, const Shape& shape,
                              DType dtype) {
  const Size numel = shape.numel();
  std::byte* block = pool::allocate(stored_bytes);
  auto* array = new (block) Array(shape, numel, dtype);
  new (block + sizeof(Array)) Storage*(storage.release());
  array->data = data;
  array->contiguous = data != nullptr;
  return Shared(array);
}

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
  if (numel == 0) offset = 0;
  new (block + sizeof(Array)) Placement{strides, source.start() + offset};
  view->base = Shared<Array>::join(&source.owner());
  if (source.is_borrowed()) view->holder.store(Array::Holder::lender, std::memory_order_relaxed);
  view->contiguous = source.is_on_cpu() && (contiguous || numel == 0);
  if (source.is_on_cpu()) view->data = source.data + offset * item_size(source.dtype);
  return Shared(view);
}

void destroy(Array* array) noexcept {
  if (!holds_its_elements(*array) || array->is_weight()) return destroy_with_parts(array);
  pool::deallocate(reinterpret_cast<std::byte*>(array), owner_bytes(array->numel, array->dtype));
}

}  // namespace spool::detail
