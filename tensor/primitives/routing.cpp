#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/primitives/primitives.hpp>

namespace spool::detail {

Tensor moved(const Tensor& x, Device device) {
  if (fusion::is_pending(x)) return moved(fusion::computed(x), device);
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
  return kernels::packed(moved(x, Device::cpu()));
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

void Operands::admit(const Tensor& x, const Tensor*& placed) {
  if (const Batch* batch = batch_in(x)) batcher_ = batch->level.backend;
  if (follows_others(x, x.device())) return;
  if (placed == nullptr) {
    placed = &x;
    device_ = x.device();
  } else if (x.device() != device_ && !mixes_freely) {
    refuse_mixing("", *placed, device_, x, x.device());
  }
}

std::vector<Tensor> Operands::lifted(std::span<const Tensor> parts) const {
  std::vector<Tensor> all;
  for (const Tensor& part : parts) all.push_back(lifted(part));
  return all;
}

bool broadcast_to_few(std::span<const Tensor* const> inputs) {
  Size most = 1;
  const Array* previous = nullptr;
  for (const Tensor* input : inputs) {
    const Array& array = array_of(*input);
    if (array.numel == 1) continue;
    const bool may_grow = previous == nullptr || !broadcasts_to(array.shape, previous->shape);
    if (may_grow && __builtin_mul_overflow(most, array.numel, &most)) return false;
    previous = &array;
  }
  return fusion::is_small(most);
}

Tensor map_anywhere(std::span<Tensor> inputs, DType dtype, FunctionRef<Term()> term,
                    FunctionRef<Tensor()> on_cpu) {
  return over_examples(inputs, [&] {
    if (fusion::defers(inputs, dtype)) return fusion::mapped(term(), inputs, dtype);
    for (Tensor& input : inputs) fusion::compute(std::array{&input});
    return are_on_cpu(inputs) ? on_cpu() : map_terms(std::array{term()}, inputs, dtype)[0];
  });
}

std::vector<Tensor> map_terms(std::span<const Term> terms, TensorList inputs, DType dtype) {
  const Operands operands(inputs);
  Backend& backend = operands.backend();
  return launch(backend, [&] { return backend.map(terms, operands.lifted(inputs), dtype); });
}

void map_terms_into(std::span<Tensor* const> targets, std::span<const Term> terms,
                    TensorList inputs) {
  const Operands operands(*targets[0], inputs);
  Backend& backend = operands.backend();
  launch(backend, [&] { backend.map_into(targets, terms, operands.lifted(inputs)); });
}

}  // namespace primitives
}  // namespace spool::detail
