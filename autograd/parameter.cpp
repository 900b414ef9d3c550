#include <algorithm>

#include <spool/autograd/detail/cell.hpp>
#include <spool/autograd/parameter.hpp>
#include <spool/tensor/detail/fail.hpp>

namespace spool {
namespace detail {

CellHandle::CellHandle(Role role, const Tensor& value, Location location)
    : CellHandle(
          role, value.shape(), [first = value_of(value)](const Shape&) { return first; },
          value.dtype(), location) {}

CellHandle::CellHandle(Role role, const Shape& shape, Initializer initializer, DType dtype,
                       Location location)
    : cell_(std::make_shared<Cell>(Cell{{}, shape, dtype, std::move(initializer)})) {
  if (!cell_->initializer) fail("Parameter: the initializer is empty");
  if (role == Role::parameter) {
    if (!is_floating(dtype))
      fail("Parameter: needs f32 or f64, not {}; an nn::Buffer holds any dtype", dtype);
    cell_->leaf = Entry::make(Entry::Kind::parameter, {"parameter", location}, shape, dtype);
  }
  if (std::ranges::none_of(shape, is_unknown)) cell_->store(cell_->draw(shape));
}

Cell& CellHandle::cell() const {
  if (!cell_) fail("this Parameter or Buffer is absent: it was default-constructed");
  return *cell_;
}

bool CellHandle::pending() const { return cell_ && !cell_->value.defined(); }

const Shape& CellHandle::shape() const { return cell().shape; }

DType CellHandle::dtype() const {
  const Cell& own = cell();
  return recorder.overlay == nullptr || pending() ? own.dtype
                                                  : recorder.overlay->read(cell_).dtype();
}

Tensor CellHandle::value() const {
  if (!cell_) return {};
  if (recorder.sweeping != nullptr) {
    fail(
        "it reads a Parameter or Buffer, which may have changed since the forward pass; capture "
        "w.value() instead of w");
  }
  if (pending()) {
    fail(
        "a parameter of shape {} has a width that is still to be inferred; call "
        "nn::initialize(model, x) first",
        describe_sizes(cell_->shape));
  }
  return recorder.overlay == nullptr ? cell_->value : recorder.overlay->read(cell_);
}

void CellHandle::assign(const Tensor& x) const {
  if (!cell().accepts(x.shape())) {
    fail("assign: the value is {} but the cell holds {}", x.shape(), describe_sizes(cell_->shape));
  }
  if (recorder.overlay != nullptr && !pending()) return recorder.overlay->write(cell_, value_of(x));
  cell_->store(cell_->adopt(x));
}

void CellHandle::reset() const {
  if (!pending()) cell().store(cell().draw(shape()));
}

}  // namespace detail

bool Parameter::frozen() const { return defined() && cell_of(*this)->frozen; }

}  // namespace spool
