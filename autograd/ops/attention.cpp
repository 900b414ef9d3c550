#include <cmath>

#include <spool/autograd/ops.hpp>
#include <spool/autograd/ops/detail/arguments.hpp>
#include <spool/autograd/record.hpp>
#include <spool/autograd/tape/gradient_ops.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/detail/allowances.hpp>
#include <spool/tensor/detail/job.hpp>
#include <spool/tensor/primitives/attention.hpp>
#include <spool/tensor/primitives/derived.hpp>

namespace spool {

using detail::Attention;
using detail::batch_of;
using detail::DeviceOf;
using detail::fail;
using detail::Tensors;

namespace {

constexpr std::string_view op = "scaled_dot_product_attention";

/// Up to this many scores in a head, keeping them all is quicker than working them out twice.
constexpr Size most_kept_scores = 64 * 64;

Shape scores_shape(const Attention& a) {
  return detail::with_matrix(a.batch, a.query.size(-2), a.key.size(-2));
}

Tensor hiding(const Tensor& scores, const Tensor& attends) {
  return where(attends, scores, -HUGE_VAL);
}

bool hides_later_keys(const Attention& a) { return a.horizon < a.key.size(-2) - 1; }

Tensor causal_mask(const Attention& a) {
  return tril(DeviceOf(a.query).ones({a.query.size(-2), a.key.size(-2)}, DType::boolean),
              a.horizon);
}

Tensor weights_of(const Attention& a) {
  Tensor scores = matmul(a.query, transpose(a.key));
  if (a.mask.defined())
    scores = a.mask.dtype() == DType::boolean ? hiding(scores, a.mask) : scores + a.mask;
  if (hides_later_keys(a)) scores = hiding(scores, causal_mask(a));
  return softmax(broadcast_to(scores, scores_shape(a)));
}

/// Drops the elements that the forward pass did.
Tensor dropped(const Attention& a, const Tensor& weights) {
  const auto as_then = detail::OpenLevels::none();
  Generator generator = a.generator;
  return dropout(weights, a.dropout, true, generator);
}

Tensors composed_gradients(const Attention& a, const Tensor& dy) {
  const Tensor weights = weights_of(a), d_weights = dropped(a, matmul(dy, transpose(a.value)));
  const Tensor d_scores = weights * (d_weights - sum(d_weights * weights, -1, {.keepdim = true}));
  return {matmul(d_scores, a.key), matmul(transpose(d_scores), a.query),
          matmul(transpose(dropped(a, weights)), dy), d_scores};
}

Tensor attended(const Attention& a) {
  const Size scores = a.query.size(-2) * a.key.size(-2);
  // Under `vmap`, only the dropout op knows each example's numbers.
  const bool drops_apart =
      a.dropout > 0 &&
      (!detail::open_levels.empty() ||
       std::ranges::any_of(std::array{a.query, a.key, a.value, a.mask}, detail::batch_in));
  if (drops_apart || scores <= most_kept_scores || a.query.numel() == 0 || a.key.numel() == 0 ||
      a.value.numel() == 0)
    return matmul(dropout(weights_of(a), a.dropout), a.value);
  if (a.dropout > 0) detail::skip(default_generator(), scores_shape(a).numel());
  const detail::Attended result = primitives::attend(a);
  const auto backward = [a, statistics = result.statistics, allowed = detail::Allowances::now()](
                            const Tensor& dy, const Tensor& y, const Needs& needs) -> Tensors {
    if (detail::creates_graph() || (a.dropout > 0 && detail::batch_in(dy) != nullptr))
      return composed_gradients(a, dy);
    // The scores must come out as they did for the statistics.
    const detail::WithAllowances as_then(allowed);
    auto d = primitives::attend_backward(a, {y, statistics}, dy, needs.inputs[3]);
    return {std::move(d.query), std::move(d.key), std::move(d.value), std::move(d.mask)};
  };
  const Tensor mask = a.mask.defined() ? a.mask : DeviceOf(a.query).zeros({}, a.query.dtype());
  return record("attention", result.output, {a.query, a.key, a.value, mask}, backward);
}

/// For each query, whether any key that it sees has a flag among `[..., keys, any]`.
Tensor any_seen(const Attention& a, Tensor flags) {
  const Size queries = a.query.size(-2), keys = a.key.size(-2);
  if (a.mask.defined()) {
    Tensor sees = is_floating(a.mask.dtype()) ? a.mask != -HUGE_VAL : a.mask;
    sees = broadcast_to(sees, detail::resized(sees.shape(), -1, keys));
    if (sees.size(-2) > 1) {
      if (hides_later_keys(a)) sees = sees & causal_mask(a);
      return matmul(to(sees, DType::f32), to(flags, DType::f32)) > 0;
    }
    flags = flags & transpose(sees);
  }
  const Tensor counts = clamp(DeviceOf(flags).arange(queries) + (a.horizon + 1), 0, keys);
  return index_select(pad(cumsum(flags, -2), {0, 0, 1, 0}), -2, counts) > 0;
}

/// What the keys and values that are not finite add to the results of the queries that see them.
Tensor infinite_terms(const Attention& a) {
  const Tensor is_nan = isnan(a.value) | !all(isfinite(a.key), -1, {.keepdim = true});
  const auto [rises, falls] = chunk<2>(
      any_seen(a, cat({is_nan | (a.value == HUGE_VAL), is_nan | (a.value == -HUGE_VAL)}, -1)), -1);
  const Tensor zero = DeviceOf(a.value).zeros({}, a.value.dtype());
  return where(rises, HUGE_VAL, zero) - where(falls, HUGE_VAL, zero);
}

/// A weight of zero times NaN or an infinity is NaN, so such keys and values are attended to as
/// zeros. Each device records the same ops, for `crosscheck` to match.
Tensor attended_past_nans(const Attention& a) {
  if ((!a.mask.defined() && !hides_later_keys(a)) || a.value.numel() == 0) return attended(a);
  const bool is_finite = primitives::is_known_finite(a.key) && primitives::is_known_finite(a.value);
  const auto finite_part = [&](const Tensor& x) {
    return detail::record_pointwise("attention's mask",
                                    is_finite ? x : where(isfinite(x), detail::value_of(x), 0),
                                    wrt(x, detail::pass_on));
  };
  Attention finite = a;
  finite.key = finite_part(a.key);
  finite.value = finite_part(a.value);
  const Tensor y = attended(finite), terms = is_finite ? Tensor() : infinite_terms(a);
  return detail::record_pointwise(
      "attention's mask", is_finite ? y : detail::value_of(y) + terms,
      wrt(y, [terms](detail::Upstream dy) {
        return terms.defined() ? where((terms == 0) | (dy.dy == 0), dy.dy, NAN) : dy.take();
      }));
}

/// Grouped-query attention is a broadcast, once the heads are split into `[shared, sharers]`.
class HeadGroups {
 public:
  HeadGroups(const Tensor& query, const Tensor& key, const Tensor& value)
      : heads_(heads_of(query)), shared_(std::max(heads_of(key), heads_of(value))) {
    applies_ = shared_ > 1 && shared_ < heads_ && heads_ % shared_ == 0;
  }

  Tensor split(const Tensor& x) const {
    if (!applies_ || !x.defined() || x.rank() < 3) return x;
    if (x.size(-3) != heads_) return unsqueeze(x, -3);
    Shape shape = x.shape();
    shape[-3] = heads_ / shared_;
    shape.insert(shape.size() - 3, shared_);
    return reshape(x, shape);
  }
  Tensor joined(const Tensor& x) const { return applies_ ? flatten(x, -4, -3) : x; }

  /// The leading axes of keys or values, as if each query head had its own.
  Shape batch_for(const Tensor& x) const {
    Shape batch = batch_of(x);
    if (applies_ && heads_of(x) == shared_) batch[-1] = heads_;
    return batch;
  }

 private:
  static Size heads_of(const Tensor& x) { return x.rank() < 3 ? 1 : x.size(-3); }

  Size heads_, shared_;
  bool applies_;
};

Tensor checked_mask(const Tensor& mask, const Shape& scores) {
  if (!mask.defined()) return mask;
  if (mask.dtype() == DType::i64 || !detail::broadcasts_to(mask.shape(), scores)) {
    fail("{}: the mask is {}{}, but must be boolean or float and broadcast to {}", op, mask.dtype(),
         mask.shape(), scores);
  }
  return mask.rank() < 2 ? reshape(mask, {1, mask.numel()}) : mask;
}

}  // namespace

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  if (query.rank() < 2 || key.rank() < 2 || value.rank() < 2 || query.size(-1) != key.size(-1) ||
      key.size(-2) != value.size(-2)) {
    fail("{}: {}, {} and {} are not [..., queries, width], [..., keys, width] and [..., keys, out]",
         op, query.shape(), key.shape(), value.shape());
  }
  if (!(options.dropout >= 0 && options.dropout <= 1))
    fail("{}: the dropout probability {} is outside [0, 1]", op, options.dropout);
  const HeadGroups groups(query, key, value);
  const auto of_scores = detail::broadcast_shape(batch_of(query), groups.batch_for(key));
  if (!of_scores || !detail::broadcast_shape(*of_scores, groups.batch_for(value))) {
    fail(
        "{}: the leading axes of {}, {} and {} do not broadcast; keys and values may have fewer "
        "heads, on axis -3, if that number divides the queries'",
        op, query.shape(), key.shape(), value.shape());
  }
  const Size queries = query.size(-2), keys = key.size(-2);
  const Tensor mask = checked_mask(options.mask, detail::with_matrix(*of_scores, queries, keys));
  const bool is_added = mask.defined() && is_floating(mask.dtype());
  const Tensor scaled = query * options.scale.value_or(1 / std::sqrt(query.size(-1)));
  const DType dtype = detail::float_type(op, {scaled, key, value, is_added ? mask : scaled});

  Attention attention{.query = groups.split(to(scaled, dtype)),
                      .key = groups.split(to(key, dtype)),
                      .value = groups.split(to(value, dtype)),
                      .mask = groups.split(is_added ? to(mask, dtype) : mask),
                      .horizon = !options.is_causal ? keys
                                 : options.causal_alignment == CausalAlignment::first_key
                                     ? 0
                                     : keys - queries,
                      .dropout = options.dropout,
                      .generator = detail::for_dropout(default_generator())};
  for (const Tensor* x : {&attention.query, &attention.key, &attention.value})
    attention.batch = detail::checked_broadcast(op, attention.batch, batch_of(*x));
  return groups.joined(attended_past_nans(attention));
}

Tensor rotary_embedding(const Tensor& x, const RotaryOptions& options) {
  if (x.rank() < 2 || x.size(-1) % 2 != 0)
    fail("rotary_embedding: the input {} is not [..., time, width] with an even width", x.shape());
  if (!(options.base > 0))
    fail("rotary_embedding: the base is {}; it must be positive", options.base);
  const DType dtype = detail::float_type("rotary_embedding", {x});
  const Size pairs = x.size(-1) / 2;
  // In f32, the angles at a late position would lose their last digits.
  const DType wide = detail::widest_float(x.device());
  const Tensor exponents = to(DeviceOf(x).arange(pairs), wide) / -pairs;
  const Tensor angles = outer(to(DeviceOf(x).arange(x.size(-2)), wide) + options.offset,
                              exp(exponents * std::log(options.base)));
  const Tensor cosine = to(cos(angles), dtype), sine = to(sin(angles), dtype);

  const bool in_halves = options.pairing == RotaryPairing::halves;
  const Tensor a = in_halves ? slice(x, -1, 0, pairs) : slice(x, -1, 0, {}, 2);
  const Tensor b = in_halves ? slice(x, -1, pairs) : slice(x, -1, 1, {}, 2);
  return reshape(stack({a * cosine - b * sine, b * cosine + a * sine}, in_halves ? -2 : -1),
                 x.shape());
}

}  // namespace spool
