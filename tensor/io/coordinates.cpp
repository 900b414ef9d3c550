#include <spool/tensor/io/detail/coordinates.hpp>

namespace spool::detail {
namespace {

template <class T>
Tensor vector_of(const std::vector<T>& items) {
  Tensor result = uninitialized({items.size()}, dtype_of<T>);
  std::ranges::copy(items, writable<T>(result));
  return result;
}

}  // namespace

Coordinates EntryList::finish(const Shape& shape, DType dtype) const {
  return {shape, vector_of(rows), vector_of(columns), converted(vector_of(values), dtype)};
}

Coordinates read_coordinates(const std::filesystem::path& path) {
  FileInput input(path);
  return input.remaining() >= 2 && input.read_text(2) == "PK" ? read_scipy_matrix(path)
                                                              : read_matrix_market(path);
}

}  // namespace spool::detail
