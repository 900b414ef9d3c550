#include <algorithm>

#include <spool/autograd/ops.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/detail/job.hpp>
#include <spool/tensor/primitives/device_of.hpp>
#include <spool/train/batches.hpp>

namespace spool {

using detail::fail;

Batches::Batches(Size count, Size batch_size, const BatchOptions& options)
    : count_(count), batch_size_(batch_size), options_(options) {
  if (count <= 0 || batch_size <= 0 || per_epoch() == 0)
    fail("Batches: {} examples make no batch of {}", count, batch_size);
  if (!was_given_seed_)
    options_.seed = detail::job.shared_seed.value_or(default_generator().seed());
}

Size Batches::per_epoch() const {
  return options_.drop_last ? count_ / batch_size_ : (count_ - 1) / batch_size_ + 1;
}

Tensor Batches::next() {
  if (position < 0) fail("Batches: the position is {}; it must not be negative", position);
  if (order_epoch_ != epoch()) {
    // Data drawn under the same seed would otherwise be dealt in the order of its own values.
    constexpr std::uint64_t own_stream = 0x6261746368657321;
    Generator generator(options_.seed.value_or(0) ^ own_stream, epoch() * count_);
    order_ = options_.shuffle ? randperm(count_, generator) : arange(count_);
    order_epoch_ = epoch();
  }
  const Size start = position++ % per_epoch() * batch_size_;
  return slice(order_, 0, start, start + batch_size_);
}

PaddedSequences pad_sequences(TensorList sequences, const PaddingOptions& options) {
  if (sequences.empty()) fail("pad_sequences: the list is empty");
  std::vector<Size> lengths;
  for (const Tensor& x : sequences) {
    const Shape& first = sequences[0].shape();
    if (x.rank() == 0 ||
        !std::equal(first.begin() + 1, first.end(), x.shape().begin() + 1, x.shape().end())) {
      fail("pad_sequences: {} and {} are not [length, ...] with the same later axes", first,
           x.shape());
    }
    lengths.push_back(x.size(0));
  }
  const Size longest = std::ranges::max(lengths);
  std::vector<Tensor> padded;
  for (const Tensor& x : sequences) {
    Shape rest = x.shape();
    rest[0] = longest - rest[0];
    padded.push_back(cat({x, detail::DeviceOf(x).full(rest, options.value, x.dtype())}));
  }
  return {stack(padded, options.batch_first ? 0 : 1), tensor(lengths)};
}

}  // namespace spool
