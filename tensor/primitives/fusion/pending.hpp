#pragma once

#include <atomic>
#include <string>

#include <spool/tensor/detail/term.hpp>
#include <spool/tensor/detail/vocabulary.hpp>

/// A large pointwise op gives a pending tensor, which knows how to compute itself. So does a
/// pointwise op, a reduction or a simple view of a pending tensor. Any other primitive computes its
/// operands first, many ops to a pass. docs/architecture.md has the whole story.
namespace spool::detail::fusion {

/// A pointwise op with this many elements is put off. It is negative until `SPOOL_FUSION` is read.
extern constinit std::atomic<Size> fewest_deferred;

/// Whether an op on computed tensors that gives `numel` elements surely runs at once.
inline bool is_small(Size numel) { return numel < fewest_deferred.load(std::memory_order_relaxed); }

/// It stays so once it has been computed.
inline bool is_pending(const Tensor& x) { return x.defined() && array_of(x).is_pending(); }
/// Whether `x`, which may be batched, is yet to be computed.
bool is_owed(const Tensor& x);

/// Whether to put off a pointwise op that gives `dtype`. No input is batched.
bool defers(std::span<const Tensor> inputs, DType dtype);
/// That op's result.
Tensor mapped(const Term& term, std::span<const Tensor> inputs, DType dtype);

/// `x` as another dtype, perhaps pending.
Tensor converted(const Tensor& x, DType dtype);

// The primitives that may leave a pending `x` so. They give an undefined tensor if they cannot.
Tensor reduce(Reducer reducer, const Tensor& x, AxisSet axes, const Shape& shape);
Tensor reshaped(const Tensor& x, const Shape& shape);
Tensor expanded(const Tensor& x, const Shape& shape);
Tensor permuted(const Tensor& x, const Axes& order);
Tensor transposed(const Tensor& x, Size first, Size second);

/// The value of `x`, which is not pending. If it is batched, that is so of all its examples.
Tensor computed(const Tensor& x);
/// Computes tensors together, so that they share their work. Each keeps its link to the tape.
void compute(std::span<Tensor* const> tensors);
/// Computes whatever this thread has put off, and still holds.
void compute_all();

/// Lets `x` be computed with whatever this thread computes next, if it is still held then. That
/// suits a running total, whose terms are best added while they are in the cache.
void hasten(const Tensor& x);

/// Says which op made `x` and the unnamed steps behind it, for errors and profiles. The text must
/// last.
void name(const Tensor& x, const char* op);

/// While this is set, it is the name of each formula that the thread puts off.
extern constinit thread_local const char* default_name;

/// While this is set, the thread puts nothing off.
extern constinit thread_local bool is_suspended;

/// If it is set, it is called before and after each of this thread's passes. `ops` lists what the
/// pass does.
using Witness = void (*)(bool has_ended, FunctionRef<std::string()> ops);
extern constinit thread_local Witness witness;

}  // namespace spool::detail::fusion
