#include <spool/autograd/ops/detail/growing_tensor.hpp>
#include <spool/autograd/ops/joining.hpp>
#include <spool/autograd/ops/views.hpp>
#include <spool/autograd/record.hpp>
#include <spool/autograd/tape/recorder.hpp>
#include <spool/tensor/primitives/derived.hpp>
#include <spool/tensor/primitives/device_of.hpp>

namespace spool::detail {

struct GrowingTensor::Room {
  Room(Tensor zeros, Size length) : block(std::move(zeros)), written(length) {}

  void write(Size start, const Tensor& part) {
    const Range range{part.rank() - 2, start, part.size(-2)};
    const auto select = [&](const Tensor& all) { return layout::sliced(all, range); };
    // The block has other holders, but they show only what lies before `start`.
    primitives::write_region(block, layout::region_in(block.shape(), select),
                             converted(part, block.dtype()));
  }

  Tensor block;
  /// Up to here some tensor may show the block, so only one copy of a `GrowingTensor` can write on.
  std::atomic<Size> written;
};

bool GrowingTensor::claim(Size length, Size new_length, DType dtype) {
  if (room_->block.size(-2) < new_length || room_->block.dtype() != dtype) return false;
  const Array &block = array_of(room_->block), &shown = array_of(value_);
  // What was truncated can be written again once nobody else can see it.
  if (room_.use_count() == 1 && shown.has_one_owner() &&
      block.owners.load() == (shown.base ? 2 : 1))
    room_->written = length;
  return room_->written.compare_exchange_strong(length, new_length);
}

void GrowingTensor::append(const Tensor& more) {
  const Device device = primitives::Operands(value_, more).device();
  // A `vmap` may have more examples than the block, and a check replaces the values.
  if (recorder.is_followed || batch_in(value_) != nullptr || batch_in(more) != nullptr) {
    room_ = {};
    value_ = cat({value_.defined() ? value_ : slice(detach(more), -2, 0, 0), more}, -2);
    return;
  }
  const Size axis = more.rank() - 2, count = more.size(axis);
  const Size length = value_.defined() ? value_.size(axis) : 0;
  const DType dtype = value_.defined() ? promoted(value_.dtype(), more.dtype()) : more.dtype();
  if (!room_ || room_->block.device() != device || !claim(length, length + count, dtype)) {
    Shape shape = more.shape();
    shape[axis] = (length + count) * 3 / 2 + 16;
    room_ = std::make_shared<Room>(DeviceOf(device).zeros(shape, dtype), length + count);
    if (length > 0) room_->write(0, value_);
  }
  room_->write(length, more);
  value_ = record("cat", primitives::sliced(room_->block, {axis, 0, length + count}),
                  wrt(value_.defined() ? value_ : detach(more),
                      [=](const Tensor& dy) { return slice(dy, axis, 0, length); }),
                  wrt(more, [=](const Tensor& dy) { return slice(dy, axis, length); }));
}

void GrowingTensor::truncate(Size length) {
  if (length == 0) *this = {};
  if (value_.defined()) value_ = slice(value_, -2, 0, length);
}

}  // namespace spool::detail
