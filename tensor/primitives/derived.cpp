#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/primitives/derived.hpp>

namespace spool::detail::primitives {

Tensor copied(const Tensor& x) {
  if (are_on_cpu(x)) return kernels::copied(x);
  if (const Batch* batch = batch_in(x)) return batched(copied(batch->inner), batch->level);
  return array_of(x).base ? cast(x, x.dtype()) : value_of(x);
}

void write_through(Tensor& target, FunctionRef<Tensor(const Tensor&)> view, const Tensor& source) {
  if (are_on_cpu(target, source)) return kernels::copy_into(view(target), source);
  const Device device = Meeting(target, source).device();
  const Tensor places = view(reshaped(counted(device, target.numel()), target.shape()));
  Tensor flat = reshaped(target, {target.numel()});
  put_rows(flat, reshaped(places, {places.numel()}),
           reshaped(expanded(source, places.shape()), {places.numel()}));
  target = reshaped(flat, target.shape());
}

Tensor as_rows(const Tensor& x) {
  if (x.rank() == 2) return value_of(x);
  const AroundAxes last(x.shape(), x.rank() - 1);
  return reshaped(x, {last.outer, last.size});
}

Tensor summed_to(const Tensor& x, const Shape& shape) {
  return reduce(Reducer::sum, x, broadcast_axes(shape, x.shape()), shape);
}

void check_indices(std::string_view op, const Tensor& indices, Size size) {
  if (indices.dtype() != DType::i64) {
    fail(
        "{}: indices must be i64 values in [0, {}), but these are {}; convert them with "
        "to(indices, DType::i64)",
        op, size, indices.dtype());
  }
  check_range(op, "index", indices, size);
}

void require_all(const Tensor& holds, const std::string& complaint) {
  const Tensor all = all_examples(holds);
  if (!are_on_cpu(all)) {
    Backend& backend = Backend::of(all.device());
    return within_memory(backend, [&] { backend.require_all(all, complaint); });
  }
  if (*elements<Size>(summed_to(all, {})) != all.numel()) fail("{}", complaint);
}

bool is_finite(const Tensor& x, double least) {
  return kernels::is_finite(moved(all_examples(x), Device::cpu()), least);
}

Size find_nan(const Tensor& x) {
  const Size position = kernels::find_nan(moved(all_examples(x), Device::cpu()));
  return position < 0 ? position : position % x.numel();
}

bool holds_anywhere(const Tensor& mask) { return summed_to(all_examples(mask), {}).item() != 0; }

double sum_of_squares(TensorList all) {
  const auto square = [](const Term& value) { return value * value; };
  double total = 0;
  Tensor waiting;
  for (const Tensor& x : all) {
    if (are_on_cpu(x)) {
      total += kernels::sum_of_squares(x);
      continue;
    }
    const DType dtype = widest_float(x.device());
    const Tensor part = summed_to(map_elsewhere(square, dtype, x)[0], {});
    if (waiting.defined() && waiting.device() != x.device())
      total += std::exchange(waiting, {}).item();
    waiting = waiting.defined() ? map_elsewhere(std::plus{}, dtype, waiting, part)[0] : part;
  }
  return waiting.defined() ? total + waiting.item() : total;
}

void check_symmetric(std::string_view op, const Tensor& a) {
  kernels::check_symmetric(op, moved(all_examples(a), Device::cpu()));
}

}  // namespace spool::detail::primitives
