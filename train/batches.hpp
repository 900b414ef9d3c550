#pragma once

#include <optional>

#include <spool/tensor/tensor.hpp>

/// Batches of examples. `spool.hpp` leaves out the headers in `train/`.
namespace spool {
namespace detail {
struct BatchesAccess;
}

/// For `Batches`.
struct BatchOptions {
  /// Gives each epoch an order of its own.
  bool shuffle = true;
  /// Leaves out each epoch's last batch if it is short.
  bool drop_last = false;
  /// Of those orders. By default it is that of `manual_seed`, or of the run that `load_training`
  /// resumes. Under MPI it is one for all ranks: 0, or rank 0's once it has broadcast a model.
  std::optional<std::uint64_t> seed = {};
};

/// Deals out the indices of `count` examples, epoch after epoch: `images[batches.next()]`. An
/// epoch's order depends on the seed and its number alone, so `position` is all the state there is.
class Batches {
 public:
  Batches(Size count, Size batch_size, const BatchOptions& options = {});

  /// The indices of the next batch, as an i64 vector.
  Tensor next();

  /// How many batches an epoch has.
  Size per_epoch() const;
  /// The epoch, from 0, of the next batch.
  Size epoch() const { return position / per_epoch(); }

  /// The number of examples.
  Size count() const { return count_; }
  /// The size of a full batch.
  Size batch_size() const { return batch_size_; }
  /// Those that it was made with, and the seed that it uses.
  const BatchOptions& options() const { return options_; }

  /// How many batches it has dealt.
  Size position = 0;

 private:
  friend struct detail::BatchesAccess;

  Size count_;
  Size batch_size_;
  BatchOptions options_;
  bool was_given_seed_ = options_.seed.has_value();
  Tensor order_;
  Size order_epoch_ = -1;
};

/// For `pad_sequences`.
struct PaddingOptions {
  /// The batch axis comes before that of time.
  bool batch_first = false;
  /// What fills the short sequences.
  double value = 0;
};

/// What `pad_sequences` returns.
struct PaddedSequences {
  /// `[longest, batch, ...]`, or `[batch, longest, ...]`.
  Tensor values;
  /// `[batch]` of i64, as the recurrent layers take it.
  Tensor lengths;
};

/// Joins `[length, ...]` tensors of different lengths.
PaddedSequences pad_sequences(TensorList sequences, const PaddingOptions& options = {});

}  // namespace spool
