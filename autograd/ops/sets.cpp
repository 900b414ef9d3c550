#include <spool/autograd/ops.hpp>
#include <spool/autograd/ops/detail/arguments.hpp>
#include <spool/autograd/ops/detail/shortcut.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/detail/rewording.hpp>

namespace spool {

using detail::DeviceOf;
using detail::fail;
using detail::value_of;

namespace {

/// The checked operands of a scatter, of one dtype and with at least one axis. The terms have the
/// shape of the indices.
struct Scattering {
  Scattering(std::string_view op, const Tensor& x, Size given_axis, const Tensor& given,
             const Tensor& source) {
    if (source.rank() != given.rank() ||
        !std::ranges::equal(given.shape(), source.shape(), std::less_equal{}))
      fail("{}: the indices {} need the rank of the source {}, and no larger sizes", op,
           given.shape(), source.shape());
    const DType dtype = detail::widened(detail::promoted(x.dtype(), source.dtype()));
    target = detail::at_least_vector(to(x, dtype));
    indices = detail::at_least_vector(given);
    axis = detail::check_elements(op, target, given_axis, indices);
    terms = detail::at_least_vector(to(source, dtype));
    for (Size k = 0; k < terms.rank(); ++k) terms = slice(terms, k, 0, indices.size(k));
  }

  Tensor target, indices, terms;
  Size axis;
};

/// `target`, with `terms` at the `indices` of an axis. Where a place is repeated, the last wins.
Tensor scattered(const Tensor& target, Size axis, const Tensor& given, const Tensor& terms) {
  const Tensor indices = detail::kept_selector(given);
  Tensor result = value_of(target);
  primitives::make_writable(result);
  primitives::put_elements(result, axis, indices, terms);
  const auto elsewhere = [=](const Tensor& dy) {
    return scattered(dy, axis, indices, DeviceOf(dy).zeros(indices.shape(), dy.dtype()));
  };
  const auto of_winners = [=](const Tensor& dy) {
    if (indices.size(axis) == 1) return gather(dy, axis, indices);
    // Any dtype that holds the turns exactly will do, and a narrow one is quicker.
    const DType dtype = indices.size(axis) < 1 << 24 ? DType::f32 : DType::i64;
    const Tensor turns =
        broadcast_to(to(detail::positions_on(indices, axis), dtype), indices.shape());
    Tensor writers = DeviceOf(dy).zeros(dy.shape(), dtype);
    primitives::put_elements(writers, axis, indices, turns);
    return where(primitives::gather_elements(writers, axis, indices) == turns,
                 gather(dy, axis, indices), 0);
  };
  return record("scatter", std::move(result), wrt(target, elsewhere, detail::self_adjoint),
                wrt(terms, of_winners));
}

/// A scatter along an axis, as one into the flattened tensor.
struct FlatScatter {
  explicit FlatScatter(const Scattering& s) : target(flatten(s.target)), terms(flatten(s.terms)) {
    const Shape strides = detail::row_major_strides(s.target.shape());
    places = s.indices.numel() == 0 ? s.indices : s.indices * strides[s.axis];
    for (Size k = 0; k < s.indices.rank() && places.numel() > 0; ++k) {
      if (k != s.axis) places += detail::positions_on(s.indices, k) * strides[k];
    }
    places = flatten(places);
  }

  /// The sum of `values` at each place.
  Tensor totals(const Tensor& values) const {
    return index_add(DeviceOf(target).zeros(target.shape(), values.dtype()), 0, places, values);
  }

  Tensor target, terms, places;
};

/// The largest of each row of `floor` and the `rows` that go there. It has no gradient.
Tensor raised(const Tensor& floor, const Tensor& places, const Tensor& rows) {
  Tensor result = primitives::copied(floor);
  primitives::raise_rows(result, places, rows);
  return result;
}

/// `counts_itself` is a scalar, true, unless some of the target may not count.
Tensor largest_at(const FlatScatter& s, const Tensor& counts_itself) {
  Tensor floor = primitives::copied(s.target);
  // Where the target does not count, any of the terms will do to start from.
  if (counts_itself.rank() > 0) primitives::put_rows(floor, s.places, s.terms);
  const Tensor top = raised(floor, s.places, s.terms);
  const auto is_top = [](const Tensor& x, const Tensor& best) { return (x == best) | isnan(x); };
  const auto backward = [=, places = s.places](const Tensor& dy) {
    const Tensor stays = counts_itself & is_top(s.target, top),
                 wins = is_top(s.terms, primitives::take(top, 0, places));
    const Tensor share = dy / (stays + s.totals(to(wins, dy.dtype())));
    return detail::Tensors{where(stays, share, 0), where(wins, index_select(share, 0, places), 0)};
  };
  return record("scatter_reduce", top, {s.target, s.terms}, backward);
}

}  // namespace

Tensor scatter(const Tensor& x, Size axis, const Tensor& indices, const Tensor& source) {
  const Scattering s("scatter", x, axis, indices, source);
  return reshape(indices.numel() == 0 ? s.target : scattered(s.target, s.axis, s.indices, s.terms),
                 x.shape());
}

Tensor scatter_reduce(const Tensor& x, Size axis, const Tensor& indices, const Tensor& source,
                      ScatterReduction reduction, const ScatterReduceOptions& options) {
  FlatScatter s({"scatter_reduce", detail::as_number(x), axis, indices, source});
  const DeviceOf same_device(x);
  const auto arrivals = [&] { return s.totals(same_device.ones(s.places.shape(), DType::i64)); };
  const Tensor counts_itself =
      options.include_self ? same_device.ones({}, DType::boolean) : arrivals() == 0;
  if (reduction == ScatterReduction::amax) return reshape(largest_at(s, counts_itself), x.shape());
  if (reduction == ScatterReduction::amin) {
    // The lowest integer has no negative.
    const auto reversed = [](const Tensor& y) { return is_floating(y.dtype()) ? -y : -1 - y; };
    s.target = reversed(s.target);
    s.terms = reversed(s.terms);
    return reshape(reversed(largest_at(s, counts_itself)), x.shape());
  }
  const Tensor sums = index_add(where(counts_itself, s.target, 0), 0, s.places, s.terms);
  return reshape(reduction == ScatterReduction::sum ? sums : sums / (arrivals() + counts_itself),
                 x.shape());
}

Tensor segment_softmax(const Tensor& input, const Tensor& segments, Size count) {
  constexpr std::string_view op = "segment_softmax";
  if (input.rank() == 0 || segments.shape() != Shape{input.size(0)} || count < 0)
    fail("{}: {} and {} are not [edges, ...] and [edges], or the count, {}, is negative", op,
         input.shape(), segments.shape(), count);
  detail::require_floating(op, input);
  primitives::check_indices(op, segments, count);
  const Tensor x = detail::as_computed(input);
  const Shape shape = detail::resized(x.shape(), 0, count);
  const Tensor top = raised(DeviceOf(x).full(shape, -HUGE_VAL, x.dtype()), segments, x);
  const Tensor weights = exp(x - index_select(where(top == -HUGE_VAL, 0, top), 0, segments));
  const Tensor totals = index_add(DeviceOf(x).zeros(shape, x.dtype()), 0, segments, weights);
  return weights / index_select(where(totals == 0, 1, totals), 0, segments);
}

Tensor cosine_similarity(const Tensor& a, const Tensor& b, Size axis, double epsilon) {
  constexpr std::string_view op = "cosine_similarity";
  detail::check_epsilon(op, epsilon);
  const Shape shape = detail::checked_broadcast(op, a.shape(), b.shape());
  const Size along = detail::checked_axis(op, axis, shape, shape.size());
  const auto unit = [&](const Tensor& given) {
    Shape own = given.shape();
    while (own.size() < shape.size()) own.insert(0, 1);
    const Tensor x = broadcast_to(detail::as_floating(given),
                                  shape.empty() ? own : detail::resized(own, along, shape[along]));
    return x / clamp_min(vector_norm(x, 2, along, {.keepdim = true}), epsilon);
  };
  return sum(unit(a) * unit(b), along);
}

Tensor searchsorted(const Tensor& sorted, const Tensor& values, const SearchOptions& options) {
  const bool fits = sorted.rank() == 1 || (sorted.rank() > 1 && values.rank() == sorted.rank() &&
                                           detail::resized(sorted.shape(), -1, 1) ==
                                               detail::resized(values.shape(), -1, 1));
  if (!fits)
    fail("searchsorted: {} is not a vector, and its leading axes are not those of the values, {}",
         sorted.shape(), values.shape());
  if (detail::takes_shortcut(sorted) && detail::takes_shortcut(values) &&
      sorted.dtype() == values.dtype())
    return record("searchsorted", detail::cpu_only::insertion_points(
                                      detail::fusion::computed(sorted),
                                      detail::fusion::computed(values), options.right));
  const Size size = sorted.size(-1);
  const Tensor table = value_of(sorted),
               keys = sorted.rank() == 1 ? flatten(value_of(values)) : value_of(values);
  const Tensor is_nan = isnan(keys);
  // The answer is from `low` to `low + left`.
  Tensor low = DeviceOf(keys).zeros(keys.shape(), DType::i64);
  for (Size left = size; left > 0;) {
    const Size half = (left + 1) / 2;
    const Tensor probe =
        primitives::gather_elements(slice(table, -1, half - 1), table.rank() - 1, low);
    // A NaN is the largest, as in `sort`.
    const Tensor is_past =
        options.right ? (probe <= keys) | is_nan : (probe < keys) | (is_nan & !isnan(probe));
    low = where(is_past, low + half, low);
    left -= half;
  }
  return reshape(low, values.shape());
}

}  // namespace spool
