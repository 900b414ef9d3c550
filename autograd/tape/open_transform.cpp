#include <algorithm>

#include <spool/autograd/tape/forward/tangent_level.hpp>
#include <spool/autograd/tape/open_transform.hpp>
#include <spool/tensor/detail/fail.hpp>

namespace spool::detail {

namespace {

[[noreturn]] void refuse_constant(std::string_view op, std::string_view transform,
                                  std::string_view remedy) {
  fail("{}: its result depends on the argument of {}, which would take it for a constant; {}", op,
       transform, remedy);
}

}  // namespace

void OpenTransform::refuse_plain_sweep(std::string_view op, TensorList outputs,
                                       std::string_view remedy) {
  refuse_cut(op, outputs, remedy);
  if (!recorder.paused && recorder.sweeping == nullptr &&
      std::ranges::any_of(outputs, TangentLevel::reaches))
    refuse_constant(op, "jvp", remedy);
}

void OpenTransform::refuse_cut(std::string_view op, TensorList outputs, std::string_view remedy) {
  // A backward function's sweeps are for `RecordedBackward` to watch.
  if (recorder.paused || recorder.sweeping != nullptr) return;
  for (const OpenTransform* open = recorder.open_transform;
       open != nullptr && open->nested_forward_ == recorder.nested_forward; open = open->outer_) {
    if (open->is_behind(outputs)) refuse_constant(op, open->transform_, remedy);
  }
}

bool OpenTransform::is_behind(TensorList outputs) const {
  std::uint64_t oldest = next_entry_number();
  for (const Tensor& x : arguments_) {
    if (x.tracked()) oldest = std::min(oldest, entry_of(x)->number);
  }
  const std::vector<Entry*> behind = entries_behind(outputs, oldest);
  return std::ranges::any_of(arguments_, [&](const Tensor& x) {
    return x.tracked() &&
           std::ranges::binary_search(behind, entry_of(x)->number, {}, &Entry::number);
  });
}

}  // namespace spool::detail
