#include "trials.hpp"

namespace {

/// The definition in f64, with every score held at once.
Tensor plain_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                       const AttentionOptions& options) {
  const Size heads = query.size(1), queries = query.size(2), keys = key.size(2);
  const auto by_head = [&](const Tensor& x) {
    const Tensor owners = to(floor(arange(heads) / (heads / x.size(1))), DType::i64);
    return index_select(to(x, DType::f64), 1, owners);
  };
  Tensor scores = matmul(query, transpose(by_head(key))) / std::sqrt(query.size(3));
  if (const Tensor& mask = options.mask; mask.defined())
    scores = mask.dtype() == DType::boolean ? where(mask, scores, -inf) : scores + mask;
  if (options.is_causal) {
    const Size lead = options.causal_alignment == CausalAlignment::last_key ? keys - queries : 0;
    scores = where(arange(keys) <= unsqueeze(arange(queries), 1) + lead, scores, -inf);
  }
  const Tensor kept = dropout(ones(scores.shape(), query.dtype()), options.dropout);
  return matmul(softmax(scores) * kept, by_head(value));
}

Tensor random_mask(const Shape& scores, DType dtype) {
  Shape shape = scores;
  for (Size axis = 0; axis < 4; ++axis) shape[axis] = pick({1, shape[axis], shape[axis]});
  // Some rows are hidden whole.
  const Tensor attends = (rand(shape) > 0.3) & (rand({shape[2], 1}) > 0.1);
  const Size kind = pick({0, 1, 2});
  return kind == 0   ? Tensor()
         : kind == 1 ? attends
                     : track(where(attends, randn(shape, dtype), -inf));
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(attention, Fixture)

BOOST_AUTO_TEST_CASE(blocks_match_the_definition_under_every_option) {
  repeat(100, [](DType dtype, double tolerance) {
    const Size batch = pick({1, 1, 2}), shared = pick({1, 2}), heads = shared * pick({1, 1, 3});
    const Size queries = pick({1, 47, 49, 100, heads == 1 ? 450 : 65});
    const Size keys = queries == 1 ? 4100 : pick({9, 90, 256, 257, 530}), width = pick({3, 16, 40});
    const Tensor q = track(random_view({batch, heads, queries, width}, dtype));
    const Tensor k = track(random_view({pick({1, batch}), shared, keys, width}, dtype));
    const Tensor v = track(random_view({batch, shared, keys, pick({1, 20, 64})}, dtype));
    const AttentionOptions options{.mask = random_mask({batch, heads, queries, keys}, dtype),
                                   .is_causal = pick({0, 1}) == 1,
                                   .dropout = pick({0, 0, 1}) == 1 ? 0.25 : 0,
                                   .causal_alignment = pick({0, 1}) == 1
                                                           ? CausalAlignment::last_key
                                                           : CausalAlignment::first_key};
    const Generator before = default_generator();
    const Tensor y = scaled_dot_product_attention(q, k, v, options), next = rand({2});
    default_generator() = before;
    const Tensor expected = plain_attention(q, k, v, options);
    BOOST_TEST(same(rand({2}), next));
    BOOST_TEST(close(y, expected, tolerance));

    Tensors inputs{q, k, v};
    if (options.mask.defined() && is_floating(options.mask.dtype())) inputs.push_back(options.mask);
    const Tensor seed = random_view(y.shape(), dtype);
    const Tensors got = grad(y, inputs, {.seed = seed}),
                  wanted = grad(expected, inputs, {.seed = seed});
    for (std::size_t i = 0; i < got.size(); ++i) {
      BOOST_TEST_INFO("input " << i);
      BOOST_TEST(allclose(got[i], wanted[i], {.rtol = tolerance, .atol = 3 * tolerance}));
    }
  });
}

BOOST_AUTO_TEST_CASE(blocks_have_derivatives_of_higher_orders) {
  const auto attend = [](const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& mask) {
    return scaled_dot_product_attention(q, k, v, {.mask = mask, .is_causal = true, .dropout = 0.2});
  };
  BOOST_TEST(gradcheck({.order = 3, .full_jacobian_limit = 0}, attend, randn({4, 70, 3}),
                       randn({2, 70, 3}), randn({2, 70, 2}), randn({70})));
}

BOOST_AUTO_TEST_CASE(a_hidden_row_gives_zeros_and_a_merely_low_one_does_not) {
  const Tensor q = track(randn({100, 8})), k = zeros({300, 8}), v = track(randn({300, 4}));
  const Tensor mask = with_slice(with_slice(zeros({100, 1}), {3}, -inf), {4}, -1e9);
  const Tensor y = scaled_dot_product_attention(q, k, v, {.mask = mask});
  BOOST_TEST(same(y[3], zeros({4})));
  BOOST_TEST(close(y[4], mean(v, 0)));
  BOOST_TEST(close(grad(sum(y), v), full({300, 4}, 99.0 / 300)));
}

BOOST_AUTO_TEST_CASE(a_nan_score_spoils_its_own_row) {
  const Tensor x = randn({300, 8});
  const Tensor y = scaled_dot_product_attention(with_slice(x, {7, 0}, not_a_number), x, x);
  BOOST_TEST(same(isnan(y), broadcast_to(unsqueeze(arange(300) == 7, 1), y.shape())));
}

BOOST_AUTO_TEST_CASE(rotary_scores_depend_on_distance_alone) {
  const Tensor q = randn({5, 8}), k = randn({5, 8});
  for (const RotaryPairing pairing : {RotaryPairing::halves, RotaryPairing::neighbours}) {
    const auto scores = [&](Size offset) {
      const RotaryOptions options{.offset = offset, .pairing = pairing};
      return matmul(rotary_embedding(q, options), transpose(rotary_embedding(k, options)));
    };
    BOOST_TEST(close(scores(1'000'000), scores(0), 1e-4));
  }
}

BOOST_AUTO_TEST_CASE(decoding_with_a_cache_matches_the_whole_sequence) {
  const nn::TransformerDecoderLayer layer(8, 2, {.dim_feedforward = 5, .dropout = 0});
  const Tensor x = track(randn({90, 2, 8})), memory = randn({3, 2, 8});
  nn::KVCache cache;
  Tensors pieces;
  for (const Tensor& piece : split(x, std::vector<Size>{3, 1, 1, 20, 1, 64}))
    pieces.push_back(layer(piece, memory, cache, {.is_causal = true}));
  const Tensor whole = layer(x, memory, {.is_causal = true}), seed = randn(x.shape());
  BOOST_TEST(cache.length() == 90);
  BOOST_TEST(close(cat(pieces), whole, 1e-4));
  BOOST_TEST(close(grad(cat(pieces), x, {.seed = seed}), grad(whole, x, {.seed = seed}), 1e-4));

  CHECK_ERROR(layer(x, randn({3, 5, 8}), cache), "MultiheadAttention");
  CHECK_ERROR(layer(randn({1, 3, 8}), memory, cache), "KVCache", "its own cache");
  BOOST_TEST(cache.length() == 90);
}

BOOST_AUTO_TEST_CASE(a_cache_never_changes_what_it_has_handed_out) {
  const auto token = [](double value) { return full({2, 1, 3}, value); };
  const auto add = [&](nn::KVCache& cache, double value) {
    cache.append(token(value), token(-value));
  };
  nn::KVCache trunk;
  add(trunk, 1);
  nn::KVCache branch = trunk;
  add(trunk, 2);
  add(branch, 3);
  const Tensor seen = trunk.keys(), row = branch.values()[0][1];
  trunk.truncate(1);
  branch.truncate(1);
  add(trunk, 4);
  add(branch, 5);
  BOOST_TEST(same(seen, cat({token(1), token(2)}, 1)));
  BOOST_TEST(same(row, full({3}, -3)));
  BOOST_TEST(same(trunk.keys(), cat({token(1), token(4)}, 1)));
  BOOST_TEST(same(branch.values(), -cat({token(1), token(5)}, 1)));
  CHECK_ERROR(trunk.truncate(3), "3", "2");
}

BOOST_AUTO_TEST_CASE(bad_heads_and_widths_are_named) {
  const Tensor shared = ones({3, 2, 4});
  CHECK_ERROR(scaled_dot_product_attention(ones({4, 2, 4}), shared, shared), "divides");
  CHECK_ERROR(rotary_embedding(ones({2, 3})), "even width");
}

BOOST_AUTO_TEST_SUITE_END()
