#include <algorithm>
#include <cstring>
#include <map>

#include <spool/autograd/ops.hpp>
#include <spool/autograd/tracking.hpp>
#include <spool/autograd/transforms/repetition.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/primitives/derived.hpp>
#include <spool/tensor/primitives/device_of.hpp>

namespace spool::detail {
namespace {

constexpr Size sample_size = 256;

constexpr std::string_view not_repeated =
    "the function gave another result, or used other values, when it ran again; it must draw "
    "only from the default generator, and what it refers to must not change";

/// Some of the elements, and a sum of all that depends on their positions.
Tensor digest_of(const Tensor& x) {
  const NoGrad no_grad;
  const Setting<Observer*> unobserved(recorder.observer, nullptr);
  const Tensor all = flatten(all_examples(x));
  const Tensor sizes = where(isfinite(all), abs(all), 1) / static_cast<double>(all.numel());
  const Tensor total = sum(sizes * DeviceOf(all).arange(all.numel()), 0, {.keepdim = true});
  // An odd step visits every column of a matrix whose width is a power of two.
  return cat(
      {to(slice(all, 0, 0, all.numel(), all.numel() / sample_size | 1), total.dtype()), total});
}

bool have_same_bytes(const Array& a, const Array& b) {
  return &a == &b || (a.contiguous && b.contiguous && a.dtype == b.dtype &&
                      std::memcmp(a.data, b.data, a.numel * item_size(a.dtype)) == 0);
}

Tensor is_near(const Tensor& again, const Tensor& first, double tolerance) {
  tolerance *= first.dtype() == DType::f64 ? 1e-12 : 1e-5;
  const Tensor differs = (again != first) & !(isnan(again) & isnan(first));
  const Tensor errors = where(differs, abs(again - first), 0),
               sizes = where(differs, abs(first), 0);
  // Far larger elements, such as those of a mask, excuse nothing.
  const Tensor is_far = errors > tolerance * sizes;
  const Tensor nearby = sizes <= 1e5 * amax(where(is_far, sizes + errors, 0));
  return all(isfinite(errors)) &
         (amax(where(is_far, errors, 0)) <= tolerance * amax(where(nearby, sizes, 0)));
}

}  // namespace

void Constants::Collector::on_record(const OpName& /*op*/, Inputs inputs,
                                     std::span<Tensor> /*values*/) {
  of_latest_ = std::exchange(selectors_, {});
  for (const Tensor* input : inputs) {
    if (input->defined() && !input->tracked()) of_latest_.push_back(*input);
  }
}

void Constants::Collector::on_entry(Entry& entry) {
  for (const Tensor& x : std::exchange(of_latest_, {}))
    constants_.all_.push_back({value_of(x), entry.number});
}

void Constants::keep_those_in(const Interior& interior) {
  std::erase_if(all_, [&](const Constant& constant) { return !interior.contains(constant.op); });
}

void Constants::thin_out() {
  std::map<const Array*, std::vector<Constant*>> holders;
  for (Constant& constant : all_) {
    if (batch_in(constant.value) != nullptr || constant.value.numel() > sample_size)
      holders[&array_of(constant.value)].push_back(&constant);
  }
  for (const auto& [array, own] : holders) {
    if (array->owners > std::ssize(own) && !array->is_batched()) continue;
    const Tensor digest = digest_of(own[0]->value);
    for (Constant* constant : own) *constant = {digest, constant->op, true};
  }
}

void Constants::require_repeat_in(const Constants& later, double tolerance) const {
  require_repeat(all_.size() == later.all_.size());
  for (std::size_t k = 0; k < all_.size(); ++k) {
    const Tensor& again = later.all_[k].value;
    require_repeat(repeats(all_[k].is_digest ? digest_of(again) : again, all_[k].value, tolerance));
  }
}

Tensor repeats(const Tensor& again, const Tensor& first, double tolerance) {
  const DefaultDevice answers(Device::cpu());
  if (again.shape() != first.shape() || levels_of(again) != levels_of(first)) return tensor(false);
  if (first.numel() == 0 || have_same_bytes(array_of(again), array_of(first))) return tensor(true);
  if (batch_in(first) != nullptr)
    return repeats(all_examples(again), all_examples(first), tolerance);
  const NoGrad no_grad;
  const Setting<Observer*> unobserved(recorder.observer, nullptr);
  return is_floating(first.dtype()) ? is_near(again, first, tolerance) : all(again == first);
}

void require_repeat(bool holds) {
  if (!holds) fail("{}", not_repeated);
}

void require_repeat(const Tensor& holds) {
  if (holds.device() == Device::cpu()) return require_repeat(holds.item() != 0);
  primitives::require_all(holds, fmt::format("checkpoint: {}", not_repeated));
}

}  // namespace spool::detail
