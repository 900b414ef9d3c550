#pragma once

#include <spool/tensor/tensor.hpp>

namespace spool {

struct BatchOptions {
  bool shuffle = true;
  /// Leaves out each epoch's last batch if it is short.
  bool drop_last = false;
  std::uint64_t seed = 0;
};

/// Deals out the indices of `count` examples, epoch after epoch: `images[batches.next()]`. An
/// epoch's order depends on the seed and its number alone, so `position` is all the state there is.
class Batches {
 public:
  Batches(Size count, Size batch_size, const BatchOptions& options = {});

  /// An i64 vector.
  Tensor next();

  Size per_epoch() const;
  /// The epoch, from 0, of the next batch.
  Size epoch() const { return position / per_epoch(); }

  Size count() const { return count_; }
  Size batch_size() const { return batch_size_; }
  const BatchOptions& options() const { return options_; }

  /// How many batches it has dealt.
  Size position = 0;

 private:
  Size count_;
  Size batch_size_;
  BatchOptions options_;
  Tensor order_;
  Size order_epoch_ = -1;
};

struct PaddingOptions {
  bool batch_first = false;
  double value = 0;
};

struct PaddedSequences {
  /// `[longest, batch, ...]`, or `[batch, longest, ...]`.
  Tensor values;
  /// `[batch]` of i64, as the recurrent layers take it.
  Tensor lengths;
};

/// Joins `[length, ...]` tensors of different lengths.
PaddedSequences pad_sequences(TensorList sequences, const PaddingOptions& options = {});

}  // namespace spool
