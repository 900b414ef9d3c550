#include <spool/autograd/ops/sparse/pattern.hpp>
#include <spool/tensor/primitives/derived.hpp>
#include <spool/tensor/primitives/device_of.hpp>

namespace spool::detail {

struct Pattern::Pair {
  std::mutex mutex;
  Pattern given, turned;
};

SharedPattern Pattern::make(const Shape& shape, const Tensor& rows, const Tensor& columns) {
  const auto pair = std::make_shared<Pair>();
  pair->given.pair_ = pair->turned.pair_ = pair.get();
  pair->given.count_ = pair->turned.count_ = rows.numel();
  pair->given.shape_ = shape;
  pair->turned.shape_ = {shape[1], shape[0]};
  pair->given.copies_ = {{primitives::lasting(packed(rows)), primitives::lasting(packed(columns))}};
  return {pair, &pair->given};
}

SharedPattern Pattern::transposed(const SharedPattern& pattern) {
  Pair& pair = *pattern->pair_;
  const std::scoped_lock lock(pair.mutex);
  if (pair.turned.copies_.empty()) {
    const Places given = pair.given.copies_[0];
    const Size count = pattern->count_;
    const Tensor order =
        primitives::sorted_positions(given.columns, 0, Order::ascending, {0, count});
    Tensor back = DeviceOf(order).zeros({count}, DType::i64);
    primitives::put_elements(back, 0, order, DeviceOf(order).arange(count));
    pair.given.copies_ = {{given.rows, given.columns, back}};
    pair.turned.copies_ = {
        {primitives::take(given.columns, 0, order), primitives::take(given.rows, 0, order), order}};
  }
  return {pattern, pattern.get() == &pair.given ? &pair.turned : &pair.given};
}

Pattern::Places Pattern::on(Device device) const {
  const std::scoped_lock lock(pair_->mutex);
  for (const Places& copy : copies_) {
    if (copy.rows.device() == device) return copy;
  }
  const auto there = [&](const Tensor& x) { return x.defined() ? moved(x, device) : x; };
  const Places own = copies_[0];
  copies_.push_back({there(own.rows), there(own.columns), there(own.in_transpose)});
  return copies_.back();
}

}  // namespace spool::detail
