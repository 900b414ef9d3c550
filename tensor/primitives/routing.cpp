#include <spool/tensor/backends/batcher/batcher.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/primitives/primitives.hpp>

namespace spool::detail {

Tensor moved(const Tensor& x, Device device) {
  if (x.device() == device) return value_of(x);
  if (const Batch* batch = batch_in(x)) return batched(moved(batch->inner, device), batch->level);
  const Tensor on_cpu = array_of(x).is_on_cpu() ? x : Backend::of(x.device()).download(x);
  return device == Device::cpu() ? on_cpu : Backend::of(device).upload(on_cpu);
}

Tensor converted(const Tensor& x, DType dtype) {
  return x.dtype() == dtype ? value_of(x) : primitives::cast(x, dtype);
}

Tensor packed(const Tensor& x) {
  if (array_of(x).is_on_cpu()) return kernels::packed(x);
  refuse_batched("reading elements", x);
  return moved(x, Device::cpu());
}

namespace primitives {

constinit thread_local bool mixes_freely = false;

void refuse_mixing(std::string_view op, const Tensor& a, Device of_a, const Tensor& b,
                   Device of_b) {
  const auto describe = [](const Tensor& x, Device device) {
    return fmt::format("a {}{} tensor on {}", x.tracked() ? "tracked " : "", x.shape(), device);
  };
  fail(
      "{}{}{} meets {}; move one with to(x, device), or its model with nn::to(model, device). Only "
      "untracked tensors on the cpu move by themselves",
      op, op.empty() ? "" : ": ", describe(a, of_a), describe(b, of_b));
}

void refuse_for_memory(const Backend& backend) {
  fail("cannot allocate a tensor: the device {} is out of memory", backend.name());
}

Backend& Meeting::backend() const {
  return has_batch_ ? batcher::Batcher::instance() : Backend::of(device());
}

void Meeting::admit(const Tensor& x, const Tensor*& placed) {
  has_batch_ |= array_of(x).is_batched();
  if (follows_others(x, x.device())) return;
  if (placed == nullptr) {
    placed = &x;
    device_ = x.device();
  } else if (x.device() != device_ && !mixes_freely) {
    refuse_mixing("", *placed, device_, x, x.device());
  }
}

std::vector<Tensor> Meeting::lifted(std::span<const Tensor> parts) const {
  std::vector<Tensor> all;
  for (const Tensor& part : parts) all.push_back(lifted(part));
  return all;
}

std::vector<Tensor> map_terms(std::span<const Term> terms, TensorList inputs, DType dtype) {
  const Meeting meeting(inputs);
  Backend& backend = meeting.backend();
  return launch(backend, [&] { return backend.map(terms, meeting.lifted(inputs), dtype); });
}

Tensor map_anywhere(std::span<Tensor> inputs, DType dtype, FunctionRef<Tensor()> on_cpu,
                    FunctionRef<std::vector<Term>()> terms) {
  if (are_on_cpu(inputs)) return on_cpu();
  if (std::ranges::none_of(inputs, batch_in)) return map_terms(terms(), inputs, dtype)[0];
  return batcher::Batcher::map_examples(inputs,
                                        [&] { return map_anywhere(inputs, dtype, on_cpu, terms); });
}

}  // namespace primitives
}  // namespace spool::detail
