#include <algorithm>
#include <cstring>
#include <mutex>

#include <spool/autograd/parameter.hpp>
#include <spool/autograd/parameters/overlay.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/primitives/backend.hpp>

namespace spool {
namespace detail {
namespace {

constexpr std::string_view one_for_all =
    "a Buffer or Parameter holds one for all, so return the value instead; for BatchNorm, call "
    "nn::set_training(model, false), or use GroupNorm";

/// A forward pass may write a Buffer, and threads may share a model, so a Buffer is locked while
/// its tensor is copied or replaced. Parameters change only in updates, and need no lock.
std::unique_lock<std::mutex> lock_if_buffer(const Cell& cell) {
  constinit static std::array<std::mutex, 61> locks;
  if (cell.identity()) return {};
  return std::unique_lock(locks[reinterpret_cast<std::uintptr_t>(&cell) % locks.size()]);
}

std::shared_ptr<Cell> make_cell(bool is_parameter, const Shape& shape, DType dtype, Device device,
                                Location location) {
  if (is_parameter && !is_floating(dtype))
    fail("Parameter: needs a float dtype, not {}; an nn::Buffer holds any dtype", dtype);
  return std::make_shared<Cell>(
      shape, dtype, device, is_parameter ? Identity(location, shape, dtype, device) : Identity());
}

/// Whether `next` has the very bytes of the present value. A device is waited for only if somebody
/// else holds that value, since otherwise nobody could tell.
bool is_unchanged(const Cell& cell, const Tensor& next) {
  const Tensor& present = cell.value();
  if (!present.defined() || (cell.device() != Device::cpu() && array_of(present).has_one_owner()))
    return false;
  return std::memcmp(array_of(packed(next)).data, array_of(packed(present)).data,
                     next.numel() * item_size(next.dtype())) == 0;
}

}  // namespace

CellHandle::CellHandle(Role role, const Tensor& value, Location location)
    : cell_(make_cell(role == Role::parameter, value.shape(), value.dtype(), value.device(),
                      location)) {
  refuse_batched("making a Parameter or Buffer", value, one_for_all);
  cell_->store(cell_->adopt(value));
  cell_->origin.initializer = [first = value_of(cell_->value())](const Shape&) { return first; };
}

CellHandle::CellHandle(Role role, const Shape& shape, Initializer initializer, DType dtype,
                       Location location)
    : cell_(make_cell(role == Role::parameter, shape, dtype, default_device(), location)) {
  if (!initializer) fail("Parameter: the initializer is empty");
  cell_->origin.initializer = std::move(initializer);
  if (std::ranges::none_of(shape, is_unknown)) cell_->start();
}

Cell& CellHandle::cell() const {
  if (!cell_) fail("this Parameter or Buffer is absent: it was default-constructed");
  return *cell_;
}

bool CellHandle::pending() const {
  if (!cell_) return false;
  const auto lock = lock_if_buffer(*cell_);
  return cell_->pending();
}

const Shape& CellHandle::shape() const { return cell().shape(); }

Size CellHandle::numel() const {
  if (pending()) refuse_pending(shape());
  return shape().numel();
}

DType CellHandle::dtype() const {
  const Cell& own = cell();
  if (recorder.overlay == nullptr || pending() || own.awaits_load()) return own.dtype();
  const auto lock = lock_if_buffer(own);
  return recorder.overlay->read(cell_).dtype();
}

Device CellHandle::device() const {
  const Cell& own = cell();
  if (recorder.overlay == nullptr || pending() || own.awaits_load()) return own.device();
  const auto lock = lock_if_buffer(own);
  return recorder.overlay->read(cell_).device();
}

Tensor CellHandle::value() const {
  if (!cell_) return {};
  if (recorder.sweeping != nullptr) {
    fail(
        "it reads a Parameter or Buffer, which may have changed since the forward pass; capture "
        "w.value() instead of w, or run its module under EnableGrad or vjp");
  }
  if (pending()) refuse_pending(cell_->shape());
  if (cell_->identity() && cell_->awaits_load())
    fail("the {} {} {}", cell_->shape(), to_string(cell_->identity().leaf()->op), cell_->lack());
  const auto lock = lock_if_buffer(*cell_);
  return recorder.overlay == nullptr ? cell_->seen() : recorder.overlay->read(cell_);
}

void CellHandle::assign(const Tensor& x) const {
  refuse_batched("assign", x, one_for_all);
  if (!cell().accepts(x.shape())) {
    fail("assign: the value is {} but the cell holds {}", x.shape(),
         describe_sizes(cell_->shape()));
  }
  // A GPU may yet find that this value came from a bad index.
  if (x.device() != Device::cpu()) Backend::of(x.device()).finish_checks();
  const auto lock = lock_if_buffer(*cell_);
  if (!cell_->identity()) cell_->has_diverged = true;
  if (recorder.overlay != nullptr && cell_->value().defined())
    return recorder.overlay->write(cell_, value_of(x));
  // Whoever holds the old tensor then still holds the present value.
  Tensor adopted = cell_->adopt(x);
  if (!cell_->identity() || !is_unchanged(*cell_, adopted)) cell_->store(std::move(adopted));
}

void CellHandle::reset() const {
  if (!pending()) assign(cell().draw(shape()));
}

}  // namespace detail

bool Parameter::frozen() const { return defined() && cell().identity().frozen; }

}  // namespace spool
