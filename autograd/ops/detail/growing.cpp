#include <spool/autograd/ops/detail/growing.hpp>
#include <spool/autograd/ops/joining.hpp>
#include <spool/autograd/ops/views.hpp>
#include <spool/autograd/record.hpp>
#include <spool/tensor/primitives/derived.hpp>

namespace spool::detail {

struct Growing::Room {
  Room(const Shape& shape, DType dtype, Size length)
      : block(uninitialized(shape, dtype)), written(length) {}

  void write(Size start, const Tensor& part) {
    const Range range{part.rank() - 2, start, part.size(-2)};
    primitives::write_through(
        block, [&](const Tensor& all) { return primitives::sliced(all, range); }, part);
  }

  Tensor block;
  /// Up to here some tensor may show the block, so only one copy of a `Growing` can write on.
  std::atomic<Size> written;
};

bool Growing::claim(Size length, Size new_length, DType dtype) {
  if (!room_ || room_->block.size(-2) < new_length || room_->block.dtype() != dtype) return false;
  const Array &block = array_of(room_->block), &shown = array_of(value_);
  if (shown.base.get() != &block) return false;
  // What was truncated can be written again once nobody else can see it.
  if (room_.use_count() == 1 && shown.has_one_owner() && block.owners.load() == 2)
    room_->written = length;
  return room_->written.compare_exchange_strong(length, new_length);
}

void Growing::append(const Tensor& more) {
  // Only the CPU's views share their elements.
  if (!primitives::are_on_cpu(value_, more)) {
    value_ = cat({value_.defined() ? value_ : slice(detach(more), -2, 0, 0), more}, -2);
    return;
  }
  const Size axis = more.rank() - 2, count = more.size(axis);
  const Size length = value_.defined() ? value_.size(axis) : 0;
  const DType dtype = value_.defined() ? promoted(value_.dtype(), more.dtype()) : more.dtype();
  if (!claim(length, length + count, dtype)) {
    Shape shape = more.shape();
    shape[axis] = (length + count) * 3 / 2 + 16;
    room_ = std::make_shared<Room>(shape, dtype, length + count);
    if (length > 0) room_->write(0, value_);
  }
  room_->write(length, more);
  value_ = record("cat", primitives::sliced(room_->block, {axis, 0, length + count}),
                  wrt(value_.defined() ? value_ : detach(more),
                      [=](const Tensor& dy) { return slice(dy, axis, 0, length); }),
                  wrt(more, [=](const Tensor& dy) { return slice(dy, axis, length); }));
}

void Growing::truncate(Size length) {
  if (length == 0) *this = {};
  if (value_.defined()) value_ = slice(value_, -2, 0, length);
}

}  // namespace spool::detail
