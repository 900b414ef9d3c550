#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/primitives/arithmetic.hpp>
#include <spool/tensor/primitives/derived.hpp>

namespace spool::detail::primitives {

Tensor copied(const Tensor& x) {
  if (are_on_cpu(x)) return kernels::copied(x);
  if (fusion::is_pending(x)) return copied(fusion::computed(x));
  if (const Batch* batch = batch_in(x)) return batched(copied(batch->inner), batch->level);
  return array_of(x).base ? cast(x, x.dtype()) : value_of(x);
}

void write_through(Tensor& target, FunctionRef<Tensor(const Tensor&)> view, const Tensor& source) {
  make_writable(target);
  write_region(target, layout::region_in(target.shape(), view), source);
}

Tensor last_occurrences(const Tensor& values, Size end) {
  const Size count = values.numel();
  if (count == 0) return values;
  const bool is_dense = end <= 32 * count;
  const auto written = [&](const Tensor& places, const Tensor& source) {
    Tensor result = filled(values.device(), {is_dense ? end : count}, 0.0, DType::i64);
    put_rows(result, places, source);
    return result;
  };
  if (is_dense) return take(written(values, counted(values.device(), count)), 0, values);
  // Sorting makes a run of each value, and is stable, so the last position in a run is its largest.
  const Tensor order = sorted_positions(values, 0, Order::ascending, {0, count});
  const Tensor sorted = take(values, 0, order);
  const Tensor before =
      joined(std::array{sliced(sorted, {0, 0, 1}), sliced(sorted, {0, 0, count - 1})}, 0, {count});
  const Tensor runs = running_sums(unequal(sorted, before), 0);
  return written(order, take(written(runs, order), 0, runs));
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
  const Tensor all = fusion::computed(all_examples(holds));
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
  const Term square = Term::input(0) * Term::input(0);
  double total = 0;
  Tensor waiting;
  for (const Tensor& x : all) {
    if (x.device() == Device::cpu()) {
      total += kernels::sum_of_squares(fusion::computed(x));
      continue;
    }
    const DType dtype = widest_float(x.device());
    const Tensor part = summed_to(map_terms({&square, 1}, {x}, dtype)[0], {});
    if (waiting.defined() && waiting.device() != x.device())
      total += std::exchange(waiting, {}).item();
    waiting = waiting.defined() ? added(waiting, part) : part;
  }
  return waiting.defined() ? total + waiting.item() : total;
}

void check_symmetric(std::string_view op, const Tensor& a) {
  kernels::check_symmetric(op, moved(all_examples(a), Device::cpu()));
}

}  // namespace spool::detail::primitives
