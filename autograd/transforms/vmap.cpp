#include <mutex>

#include <spool/autograd/ops.hpp>
#include <spool/autograd/tape/batching.hpp>
#include <spool/autograd/tape/recorder.hpp>
#include <spool/autograd/vmap.hpp>
#include <spool/tensor/backends/batcher/batcher.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/layout/shapes.hpp>

namespace spool::detail {
namespace {

Tensor with_axis_moved(const Tensor& x, Size from, Size to) {
  if (from == to) return x;
  Axes order = axes_but(x.rank(), AxisSet().set(from));
  order.insert(to, from);
  return permute(x, order);
}

/// A call's tensors, of which those that are mapped have their examples first.
class Mapping {
 public:
  Mapping(const std::vector<Tensors>& arguments, const std::vector<std::optional<Size>>& axes) {
    if (!axes.empty() && axes.size() != arguments.size())
      fail("vmap: in_axes has {} entries, but there are {} arguments", axes.size(),
           arguments.size());
    for (std::size_t k = 0; k < arguments.size(); ++k) {
      for (const Tensor& x : arguments[k]) add(k, x, axes.empty() ? 0 : axes[k]);
    }
    if (!first_) fail("vmap: no argument has a tensor to map over");
  }

  Size size() const { return size_; }

  /// With `part(x)` in place of each mapped one.
  Tensors inputs(const auto& part) const {
    Tensors all;
    for (const auto& [x, is_mapped] : inputs_) all.push_back(is_mapped ? part(x) : x);
    return all;
  }

 private:
  void add(std::size_t argument, const Tensor& x, std::optional<Size> axis) {
    if (!axis) return inputs_.push_back({x, false});
    if (*axis < -x.rank() || *axis >= x.rank()) {
      fail(
          "vmap: argument {} is {}, which has no axis {}; if the examples share it, put "
          "`unbatched` in in_axes",
          argument, x.shape(), *axis);
    }
    const auto described = [=, shape = x.shape()] {
      return fmt::format("argument {} is {}, with {} examples on axis {}", argument, shape,
                         shape[*axis], *axis);
    };
    if (!first_) {
      first_ = described;
      size_ = x.size(*axis);
    }
    if (x.size(*axis) != size_) fail("vmap: {}, but {}", first_(), described());
    inputs_.push_back({with_axis_moved(x, *axis < 0 ? *axis + x.rank() : *axis, 0), true});
  }

  std::vector<std::pair<Tensor, bool>> inputs_;
  Size size_ = 0;
  std::function<std::string()> first_;
};

/// The levels whose functions are running, on any thread.
class RunningLevel {
 public:
  explicit RunningLevel(const Level& level) : level_(level) {
    const std::scoped_lock lock(mutex);
    all().push_back(level);
  }
  RunningLevel(const RunningLevel&) = delete;
  RunningLevel& operator=(const RunningLevel&) = delete;
  ~RunningLevel() {
    const std::scoped_lock lock(mutex);
    std::erase(all(), level_);
  }

  static bool includes(const Level& level) {
    const std::scoped_lock lock(mutex);
    return std::ranges::count(all(), level) > 0;
  }

 private:
  static Levels& all() {
    static Levels& levels = *new Levels;
    return levels;
  }

  static inline constinit std::mutex mutex;
  Level level_;
};

/// Only a sweep may go back into a call that has returned.
void refuse_leftovers(const Tensor& result) {
  if (recorder.sweeping != nullptr || recorder.nested_forward != nullptr) return;
  for (const Level& level : levels_of(result)) {
    if (std::ranges::count(open_levels, level) > 0 || RunningLevel::includes(level)) continue;
    fail(
        "vmap: a result comes from a tensor that was kept from an earlier call or chunk, as in a "
        "KVCache that was made outside; make such state inside the function, or pass it in and "
        "return it");
  }
}

/// The results for some of the examples, with those on their first axis.
Tensors run_chunk(TensorsFunction f, const Mapping& mapping, Size first, Size count,
                  bool shares_draws) {
  const Level level = batcher::Batcher::next_level(count, shares_draws);
  const Tensors inputs = mapping.inputs([&](const Tensor& x) {
    return enter(count == mapping.size() ? x : slice(x, 0, first, first + count), level);
  });
  Tensors results = [&] {
    const OpenLevels inside = OpenLevels::with(level);
    const RunningLevel running(level);
    return f(inputs);
  }();
  for (Tensor& result : results) refuse_leftovers(result = leave(result, level));
  return results;
}

Tensors run_alone(TensorsFunction f, const Mapping& mapping, Size example) {
  Tensors results = f(mapping.inputs([&](const Tensor& x) { return x[example]; }));
  for (Tensor& result : results) result = unsqueeze(result, 0);
  return results;
}

}  // namespace

Tensors run_mapped(TensorsFunction f, const std::vector<Tensors>& arguments,
                   const VmapOptions& options) {
  if (options.chunk_size < 0)
    fail("vmap: chunk_size is {}; it must not be negative", options.chunk_size);
  const Mapping mapping(arguments, options.in_axes);
  // A check that follows a function op by op must be able to read each result.
  const bool is_followed = recorder.is_followed && mapping.size() > 0;
  const Size step = is_followed ? 1 : options.chunk_size > 0 ? options.chunk_size : mapping.size();
  const Generator start = default_generator();
  std::vector<Tensors> parts;
  for (Size first = 0; first == 0 || first < mapping.size(); first += std::max<Size>(step, 1)) {
    if (options.share_randomness) default_generator() = start;
    const Tensors results =
        is_followed ? run_alone(f, mapping, first)
                    : run_chunk(f, mapping, first, std::min(step, mapping.size() - first),
                                options.share_randomness);
    if (first > 0 && results.size() != parts.size())
      fail("vmap: the function gave {} tensors for one chunk, and {} for another", parts.size(),
           results.size());
    parts.resize(results.size());
    for (std::size_t k = 0; k < results.size(); ++k) parts[k].push_back(results[k]);
  }
  Tensors results;
  for (const Tensors& chunks : parts) {
    const Tensor all = chunks.size() == 1 ? chunks[0] : cat(chunks);
    if (options.out_axis < -all.rank() || options.out_axis >= all.rank()) {
      fail("vmap: result {} is {} for each example, so out_axis cannot be {}", results.size(),
           spliced(all.shape(), 0, {}), options.out_axis);
    }
    results.push_back(
        with_axis_moved(all, 0, options.out_axis + (options.out_axis < 0 ? all.rank() : 0)));
  }
  return results;
}

}  // namespace spool::detail
