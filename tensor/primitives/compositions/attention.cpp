// Attention a block of queries at a time, so that only one block's scores exist at once. The
// backward pass works each block's weights out again.

#include <cmath>

#include <spool/tensor/primitives/compositions/composing.hpp>
#include <spool/tensor/primitives/derived.hpp>

namespace spool::detail {

using namespace composing;
using primitives::as_rows;

namespace {

/// Enough to keep a GPU busy, unless one query has more.
constexpr Size scores_in_block = Size{1} << 22;

/// Some whole matrices of the batch, or some queries of one. In row-major order its scores are
/// consecutive, as the numbers of a dropout mask must be.
class ScoreBlock {
 public:
  /// `first` is its first row, among those of `[batch..., queries]`, and `rows` is its shape there.
  ScoreBlock(Backend& backend, const Attention& a, Size first, const Shape& rows)
      : backend_(backend),
        a_(a),
        first_(first),
        rows_(rows),
        batch_(spliced(rows, -1, {})),
        corner_(position_of(first, rows_of(a))),
        keys_(std::clamp<Size>(corner_[-1] + rows[-1] + a.horizon, 1, a.key.size(-2))) {}

  static Shape rows_of(const Attention& a) {
    Shape rows = a.batch;
    rows.push_back(a.query.size(-2));
    return rows;
  }

  /// The block's part of `[..., queries, any]`, and of `[..., keys, any]` up to the last key seen.
  Tensor of_queries(const Tensor& x) const {
    return narrowed(of_batch(x), -2, corner_[-1], rows_[-1]);
  }
  Tensor of_keys(const Tensor& x) const { return narrowed(of_batch(x), -2, 0, keys_); }

  Tensor product(const Tensor& a, const Tensor& b) const {
    return backend_.batched_product(a, b, batch_);
  }
  Tensor transposed(const Tensor& x) const {
    return backend_.transposed(x, x.rank() - 2, x.rank() - 1);
  }

  Tensor weights() const {
    Tensor scores = product(of_queries(a_.query), transposed(of_keys(a_.key)));
    if (a_.mask.defined()) scores = masked(scores, narrowed(of_queries(a_.mask), -1, 0, keys_));
    if (const Size reach = corner_[-1] + a_.horizon; reach < keys_ - 1) {
      const auto sees = [=](const Term& query, const Term& key) { return key <= query + reach; };
      scores = masked(scores, mapped_to(DType::boolean, sees, positions_along(scores, -2),
                                        positions_along(scores, -1)));
    }
    return backend_.softmax_rows(scores);
  }

  /// Each call drops the same elements.
  Tensor dropped(const Tensor& weights) const {
    if (a_.dropout == 0) return weights;
    const Size keys = a_.key.size(-2);
    Draw draw{a_.generator, with_matrix(batch_, rows_[-1], keys), weights.dtype(),
              Draw::DropoutMask{a_.dropout}};
    skip(draw.generator, first_ * keys);
    return mapped(std::multiplies{}, weights, narrowed(backend_.drawn(draw), -1, 0, keys_));
  }

  /// Adds the block's `[..., rows, columns]` into `[all matrices * height, width]`. If it has fewer
  /// rows than that height, then they start at `row` of one matrix, or at 0 of several.
  void add_to(Tensor& total, Size row, Tensor part) const {
    const Size height = total.size(0) / a_.batch.numel(), matrices = batch_.numel();
    part = padded(part, -1, total.size(1));
    if (matrices > 1) part = padded(part, -2, height);
    backend_.add_into_slice(
        total, {0, first_ / a_.query.size(-2) * height + row, matrices * part.size(-2)},
        as_rows(part));
  }

  Size first_query() const { return corner_[-1]; }

 private:
  static Tensor masked(const Tensor& scores, const Tensor& mask) {
    if (mask.dtype() != DType::boolean) return mapped(std::plus{}, scores, mask);
    return mapped(
        [](const Term& score, const Term& attends) { return where(attends, score, -HUGE_VAL); },
        scores, mask);
  }

  /// An axis that is broadcast stays so.
  Tensor narrowed(const Tensor& x, Size axis, Size start, Size count) const {
    if (x.size(axis) == 1 || x.size(axis) == count) return x;
    return backend_.sliced(x, {axis + x.rank(), start, count});
  }

  Tensor of_batch(Tensor x) const {
    for (Size axis = -3; axis >= -x.rank(); --axis)
      x = narrowed(x, axis, corner_[axis + 1], rows_[axis + 1]);
    return x;
  }

  Tensor padded(const Tensor& x, Size axis, Size size) const {
    if (x.size(axis) == size) return x;
    const std::array parts{
        x, backend_.filled(resized(x.shape(), axis, size - x.size(axis)), 0.0, x.dtype())};
    return backend_.joined(parts, axis + x.rank(), resized(x.shape(), axis, size));
  }

  Backend& backend_;
  const Attention& a_;
  Size first_;
  Shape rows_, batch_, corner_;
  Size keys_;
};

void for_each_block(Backend& backend, const Attention& a, const auto& body) {
  const Shape all = ScoreBlock::rows_of(a);
  const Size most = std::max<Size>(scores_in_block / a.key.size(-2), 1);
  // One axis is cut. A block has all of the later ones, and one position of each earlier one.
  Shape rows = all;
  Size cut = 0;
  while (AroundAxes(all, cut).inner > most) rows[cut++] = 1;
  for (Size first = 0; first < all.numel(); first += rows.numel()) {
    rows[cut] =
        std::min(most / AroundAxes(all, cut).inner, all[cut] - position_of(first, all)[cut]);
    body(ScoreBlock(backend, a, first, rows));
  }
}

}  // namespace

Attended Backend::attend(const Attention& a) {
  std::vector<Tensor> parts;
  for_each_block(*this, a, [&](const ScoreBlock& block) {
    parts.push_back(as_rows(block.product(block.dropped(block.weights()), block.of_keys(a.value))));
  });
  const Size queries = a.query.size(-2), width = a.value.size(-1);
  const Tensor rows =
      parts.size() == 1 ? parts[0] : joined(parts, 0, {a.batch.numel() * queries, width});
  return {reshaped(rows, with_matrix(a.batch, queries, width))};
}

AttentionGradients Backend::attend_backward(const Attention& a, const Attended& /*attended*/,
                                            const Tensor& dy, bool wants_mask) {
  const auto zeros_for = [&](const Tensor& x) {
    return filled({a.batch.numel() * x.size(-2), x.size(-1)}, 0.0, dy.dtype());
  };
  AttentionGradients d{zeros_for(a.query), zeros_for(a.key), zeros_for(a.value),
                       wants_mask ? zeros_for(a.mask) : Tensor()};
  for_each_block(*this, a, [&](const ScoreBlock& block) {
    const Tensor weights = block.weights(), upstream = block.of_queries(dy);
    const Tensor d_scores = softmax_rows_backward(
        block.dropped(block.product(upstream, block.transposed(block.of_keys(a.value)))), weights);
    block.add_to(d.query, block.first_query(), block.product(d_scores, block.of_keys(a.key)));
    block.add_to(d.key, 0, block.product(block.transposed(d_scores), block.of_queries(a.query)));
    block.add_to(d.value, 0, block.product(block.transposed(block.dropped(weights)), upstream));
    if (!wants_mask) return;
    Tensor d_mask = d_scores;
    for (const Size axis : {-2, -1}) {
      if (a.mask.size(axis) == 1) d_mask = reduced(Reducer::sum, d_mask, axis);
    }
    block.add_to(d.mask, a.mask.size(-2) == 1 ? 0 : block.first_query(), d_mask);
  });
  for (Tensor* total : {&d.query, &d.key, &d.value, &d.mask}) {
    if (total->defined())
      *total =
          reshaped(*total, with_matrix(a.batch, total->size(0) / a.batch.numel(), total->size(1)));
  }
  return d;
}

}  // namespace spool::detail
