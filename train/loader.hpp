#pragma once

#include <functional>
#include <mutex>

#include <spool/autograd/parameters/nested.hpp>
#include <spool/train/batches.hpp>

/// Batches that are made on other threads, ahead of the step that needs them.
namespace spool {

/// For `Loader`.
struct LoaderOptions {
  /// How many threads make batches. With 0, `next` does.
  int workers = 2;
  /// How many batches each may have ready.
  int ahead = 2;
};

namespace detail {

/// A `Loader` of lists of tensors.
class Prefetcher {
 public:
  Prefetcher(Batches& batches, std::function<std::vector<Tensor>(Size)> example,
             const LoaderOptions& options);
  Prefetcher(const Prefetcher&) = delete;
  Prefetcher& operator=(const Prefetcher&) = delete;
  ~Prefetcher();

  std::vector<Tensor> next();

 private:
  class Workers;
  std::unique_ptr<Workers> workers_;
};

/// A number among an example's fields could not be stacked.
template <class T>
constexpr bool is_all_tensors() {
  if constexpr (requires { std::tuple_size<T>::value; }) {
    return []<std::size_t... I>(std::index_sequence<I...>) {
      return (is_all_tensors<std::tuple_element_t<I, T>>() && ...);
    }(std::make_index_sequence<std::tuple_size_v<T>>());
  } else if constexpr (std::is_aggregate_v<T>) {
    return []<std::size_t... I>(std::index_sequence<I...>) {
      return requires { T{(static_cast<void>(I), Tensor())...}; };
    }(std::make_index_sequence<field_count<T>()>());
  } else {
    return std::same_as<T, Tensor> || std::same_as<T, std::vector<Tensor>>;
  }
}

}  // namespace detail

/// Stacks `example(index)` over each batch of `batches`, which it advances, and which must outlive
/// it. An example is a Tensor, or a tuple, a vector or a small struct of them.
///
/// `example` runs on several threads at once, on the CPU and under `NoGrad`. Its random numbers
/// depend only on the batches' seed, the epoch and the index. So the number of workers changes
/// nothing, and a run goes on exactly once `load_training` has restored the batches.
template <class Example>
class Loader {
 public:
  static_assert(detail::is_all_tensors<Example>(),
                "an example must be all tensors; give a label as tensor(label)");

  template <std::invocable<Size> F>
  Loader(Batches& batches, F example, const LoaderOptions& options = {})
      : prefetcher_(
            batches,
            [this, example = std::move(example)](Size index) {
              const Example one = example(index);
              const std::scoped_lock lock(mutex_);
              if (!form_) form_ = one;
              return detail::tensors_in(one);
            },
            options) {}

  /// The next batch, on the default device, with a first axis for the examples. If one of those
  /// threw, this throws the same, and the call after it gives the batch after that.
  Example next() {
    const std::vector<Tensor> tensors = prefetcher_.next();
    const std::scoped_lock lock(mutex_);
    return detail::with_tensors(form_.value(), tensors);
  }

 private:
  std::mutex mutex_;
  /// The first example that was made.
  std::optional<Example> form_;
  detail::Prefetcher prefetcher_;
};

/// The type of an example is what the function returns.
template <std::invocable<Size> F>
Loader(Batches&, F, const LoaderOptions& = {})
    -> Loader<std::decay_t<std::invoke_result_t<F&, Size>>>;

}  // namespace spool
