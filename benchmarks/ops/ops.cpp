#include "cases.hpp"

namespace {

/// A long product of these stays in range.
Input around_one(const Shape& shape) {
  return {f32(shape).label, [=] { return exp(randn(shape) / 1000); }};
}

Tensor with_each_row(Tensor x, const Tensor& row) {
  for (Size k = 0; k < x.size(0); ++k) x = with_slice(std::move(x), {k}, row);
  return x;
}

}  // namespace

// clang-format off
void add_ops(Cases& cases) {
  cases.family = "pointwise";
  const Forms wide = ON(f32({1003, 251})), unary = wide + ON(f64({503, 61})) + ON(f32({7, 5}));
  const Forms pair = ON(f32({1003, 251}), f32({1003, 251}));
  const Forms binary = pair + ON(f64({503, 61}), f64({61})) + ON(f32({7, 5}), f32({7, 5}));
  const Forms integers = ON(i64({1003, 251}), i64({1003, 251}));
  const Forms layouts = binary + integers + ON(transposed(f32({1003, 251})), f32({1003, 251})) +
      ON(f32({50'021, 3}), f32({3})) + ON(f32({503, 1}), f32({1, 251}));
  CASE(layouts, "x.add(y)", add(x, y));
  CASE(layouts, "x.mul(y)", mul(x, y));
  CASE(layouts, "x.div(y)", div(x, y));
  CASE(binary, "x.sub(y)", sub(x, y));
  CASE(binary, "x.pow(y)", pow(x, y));
  CASE(binary, "x.atan2(y)", atan2(x, y));
  CASE(binary, "x.logaddexp(y)", logaddexp(x, y));
  CASE(binary, "x.maximum(y)", maximum(x, y));
  CASE(binary, "x.minimum(y)", minimum(x, y));
  CASE(binary, "x.hypot(y)", hypot(x, y));
  CASE(binary, "x.xlogy(y)", xlogy(x, y));
  CASE(binary, "x.remainder(y)", remainder(x, y));
  CASE(integers, "x % y", remainder(x, y));
  CASE(unary, "x * 0.5", x * 0.5);
  CASE(unary, "x ** 1.7", pow(x, 1.7));
  CASE(wide, "x ** 2", pow(x, 2));
  CASE(wide, "10 ** x", pow(10, x));
  CASE(unary, "x.clamp(0.3, 0.6)", clamp(x, 0.3, 0.6));
  CASE(wide, "x.clamp_min(0.3)", clamp_min(x, 0.3));
  CASE(pair, "x.clamp_max(y)", clamp_max(x, y));
  CASE(binary, "x.lerp(y, 0.3)", lerp(x, y, 0.3));
  CASE(wide + ON(i64({1003, 251})), "x.double()", to(x, DType::f64));
  CASE(wide, "x.bfloat16()", to(x, DType::bf16));
  CASE(unary, "x.neg()", neg(x));
  CASE(unary, "x.abs()", abs(x));
  CASE(unary, "x.square()", square(x));
  CASE(unary, "x.sqrt()", sqrt(x));
  CASE(unary, "x.rsqrt()", rsqrt(x));
  CASE(unary, "x.reciprocal()", reciprocal(x));
  CASE(unary, "x.exp()", exp(x));
  CASE(unary, "x.expm1()", expm1(x));
  CASE(unary, "x.log()", log(x));
  CASE(unary, "x.log1p()", log1p(x));
  CASE(unary, "x.sin()", sin(x));
  CASE(unary, "x.cos()", cos(x));
  CASE(unary, "x.tan()", tan(x));
  CASE(unary, "x.asin()", asin(x));
  CASE(unary, "x.acos()", acos(x));
  CASE(unary, "x.atan()", atan(x));
  CASE(unary, "x.sinh()", sinh(x));
  CASE(unary, "x.cosh()", cosh(x));
  CASE(unary, "x.tanh()", tanh(x));
  CASE(unary, "x.erf()", erf(x));
  CASE(unary, "x.erfc()", erfc(x));
  CASE(unary, "x.lgamma()", lgamma(x));
  CASE(unary, "x.digamma()", digamma(x));
  CASE(unary, "x.sign()", sign(x));
  CASE(unary, "x.floor()", floor(x));
  CASE(unary, "x.ceil()", ceil(x));
  CASE(unary, "x.round()", round(x));
  CASE(unary, "x.asinh()", asinh(x));
  CASE(unary, "x.atanh()", atanh(x));
  CASE(unary, "x.exp2()", exp2(x));
  CASE(unary, "x.log2()", log2(x));
  CASE(unary, "x.log10()", log10(x));
  CASE(unary, "x.erfinv()", erfinv(x));
  CASE(unary, "x.trunc()", trunc(x));
  CASE(unary, "x.nan_to_num()", nan_to_num(x));
  CASE(unary, "(x + 1).acosh()", acosh(x + 1));
  CASE(unary, "x.polygamma(1)", polygamma(1, x));
  CASE(ON(transposed(f32({1003, 251}))), "x.exp()", exp(x));

  cases.family = "activations";
  const Forms signs = ON(normal({1003, 251})) + ON(normal({503, 62}, DType::f64)) + ON(normal({7, 6}));
  CASE(signs, "F.relu(x)", relu(x));
  CASE(signs, "F.leaky_relu(x)", leaky_relu(x));
  CASE(signs, "F.elu(x)", elu(x));
  CASE(signs, "F.sigmoid(x)", sigmoid(x));
  CASE(signs, "F.logsigmoid(x)", logsigmoid(x));
  CASE(signs, "F.silu(x)", silu(x));
  CASE(signs, "F.mish(x)", mish(x));
  CASE(signs, "F.softplus(x)", softplus(x));
  CASE(signs, "F.gelu(x)", gelu(x));
  CASE(signs, "F.relu6(x)", relu6(x));
  CASE(signs, "F.hardswish(x)", hardswish(x));
  CASE(signs, "F.gelu(x, approximate='tanh')", gelu_tanh(x));
  CASE(ON(normal({1003, 502})), "F.glu(x)", glu(x));
  CASE(signs, "F.dropout(x, 0.3)", dropout(x, 0.3));

  cases.family = "logic";
  const Forms masks = ON(mask({1003, 251}), mask({1003, 251})) + ON(mask({7, 5}), mask({5}));
  CASE(layouts, "x < y", lt(x, y));
  CASE(pair, "x.eq(y)", eq(x, y));
  CASE(pair, "x.ne(y)", ne(x, y));
  CASE(pair, "x.le(y)", le(x, y));
  CASE(pair, "x.gt(y)", gt(x, y));
  CASE(pair, "x.ge(y)", ge(x, y));
  CASE(unary, "x > 0.5", x > 0.5);
  CASE(masks, "x.logical_and(y)", logical_and(x, y));
  CASE(masks, "x.logical_or(y)", logical_or(x, y));
  CASE(masks, "x.logical_xor(y)", logical_xor(x, y));
  CASE(masks, "x.logical_not()", logical_not(x));
  CASE(wide, "x.isnan()", isnan(x));
  CASE(wide, "x.isinf()", isinf(x));
  CASE(wide, "x.isfinite()", isfinite(x));
  CASE(ON(f32({1003, 251}), f32({1003, 251}), mask({1003, 251})) + ON(f64({503, 61}), f64({61}), mask({503, 1})), "x.where(z, y)", where(z, x, y));
  CASE(ON(f32({1003, 251}), mask({1003, 251})) + ON(f32({9, 61, 61}), mask({61, 61})), "x.masked_fill(y, 0)", masked_fill(x, y, 0));

  cases.family = "reductions";
  const Forms matrices = unary + ON(f32({50'021, 3})) + ON(transposed(f32({1003, 251})));
  const Forms inner = ON(f32({37, 83, 89})), whole = ON(i64({1003, 251}));
  CASE(matrices + whole, "x.sum(0)", sum(x, 0));
  CASE(matrices, "x.mean(0)", mean(x, 0));
  const Forms near_one = ON(around_one({1003, 251})) + ON(around_one({50'021, 3})) + ON(f64({503, 61})) + ON(f32({7, 5}));
  CASE(near_one, "x.prod(0)", prod(x, 0));
  CASE(matrices + whole, "x.amax(0)", amax(x, 0));
  CASE(matrices, "x.logsumexp(0)", logsumexp(x, 0));
  CASE(matrices, "x.var(0)", var(x, 0));
  CASE(matrices + whole, "x.cumsum(0)", cumsum(x, 0));
  CASE(near_one, "x.cumprod(0)", cumprod(x, 0));
  CASE(matrices + inner + whole, "x.sum(1)", sum(x, 1));
  CASE(matrices + inner, "x.mean(1)", mean(x, 1));
  CASE(near_one, "x.prod(1)", prod(x, 1));
  CASE(matrices + inner + whole, "x.amax(1)", amax(x, 1));
  CASE(matrices + inner, "x.logsumexp(1)", logsumexp(x, 1));
  CASE(matrices + inner, "x.var(1)", var(x, 1));
  CASE(matrices + inner + whole, "x.cumsum(1)", cumsum(x, 1));
  CASE(near_one, "x.cumprod(1)", cumprod(x, 1));
  CASE(unary, "x.sum()", sum(x));
  CASE(unary, "x.mean()", mean(x));
  CASE(unary, "x.amin()", amin(x));
  CASE(unary, "x.std()", stddev(x));
  CASE(unary, "x.norm()", vector_norm(x));
  CASE(matrices, "x.norm(2, 1)", vector_norm(x, 2, 1));
  CASE(wide, "x.norm(1, 0)", vector_norm(x, 1, 0));
  CASE(wide, "x.norm(3, 1)", vector_norm(x, 3, 1));
  CASE(inner, "x.sum((0, 2))", sum(x, {0, 2}));
  CASE(ON(mask({1003, 251})), "x.any(1)", any(x, 1));
  CASE(ON(mask({1003, 251})), "x.all(0)", all(x, 0));
  CASE(ON(mask({1003, 251})), "x.all()", all(x));
  CASE(ON(mask({1003, 251})), "x.sum()", sum(x));
  CASE(unary, "x.logcumsumexp(0)", logcumsumexp(x, 0));
  CASE(unary, "x.logcumsumexp(1)", logcumsumexp(x, 1));

  cases.family = "ordering";
  const Forms long_rows = ON(f32({37, 10'007})) + ON(i64({37, 10'007}));
  const Forms long_line = ON(f32({100'003})) + ON(f64({100'003})) + ON(i64({100'003}));
  CASE(matrices + long_line, "x.sort()", sort(x));
  CASE(wide, "x.sort(0)", sort(x, 0));
  CASE(long_rows + unary, "x.topk(5)", topk(x, 5));
  CASE(long_line, "x.topk(1000)", topk(x, 1000));
  CASE(wide, "x.topk(5, 0)", topk(x, 5, 0));
  CASE(matrices + whole, "x.argmax(0)", argmax(x, 0));
  CASE(matrices + whole, "x.argmax(1)", argmax(x, 1));
  CASE(wide, "x.argmin()", argmin(x));
  CASE(matrices, "x.median(1).values", median(x, 1));
  CASE(long_line, "x.median()", median(x));
  CASE(unary, "x.quantile(0.3, 1)", quantile(x, 0.3, 1));
  CASE(unary, "x.cummax(0)", cummax(x, 0));
  CASE(unary, "x.cummax(1)", cummax(x, 1));
  CASE_WITH(table = sort(inputs[0]).values, ON(constant(f32({1009})), constant(f32({100'003}))) + ON(constant(f64({100'003})), constant(f64({101}))), "table = x.sort().values; torch.searchsorted(table, y)", searchsorted(table, y));

  cases.family = "shapes";
  const Forms turned = ON(transposed(f32({1003, 251}))), sizes = wide + ON(f32({7, 5}));
  CASE(sizes + turned, "x.reshape(-1)", reshape(x, {-1}));
  CASE(inner, "x.permute(2, 0, 1).flatten()", flatten(permute(x, {2, 0, 1})));
  CASE(sizes, "x.unsqueeze(1).squeeze()", squeeze(unsqueeze(x, 1)));
  CASE(ON(f32({251})), "x.expand(1003, 251)", broadcast_to(x, {1003, 251}));
  CASE(sizes, "x.t()", transpose(x));
  CASE(sizes, "x.select(1, 2)", select(x, 1, 2));
  CASE(sizes, "x[:, 1::2]", slice(x, 1, 1, {}, 2));
  CASE(sizes, "x.diagonal()", diagonal(x));
  CASE(ON(f32({101, 37})), "x.diag_embed()", diag_embed(x));
  const Forms two = pair + ON(f32({50'021, 3}), f32({50'021, 3})) + ON(f32({7, 5}), f32({7, 5}));
  CASE(two, "torch.cat([x, y], 0)", cat({x, y}, 0));
  CASE(two, "torch.cat([x, y], 1)", cat({x, y}, 1));
  CASE(two, "torch.stack([x, y], 0)", stack({x, y}, 0));
  CASE(two, "torch.stack([x, y], 2)", stack({x, y}, 2));
  CASE(sizes, "x.unbind(1)", unbind(x, 1));
  CASE(sizes, "x.split(100)", split(x, 100));
  CASE(sizes, "x.chunk(3, 1)", chunk(x, 3, 1));
  const Forms images = ON(f32({5, 3, 101, 103})), maps = ON(f32({5, 32, 27, 29}));
  CASE(images, "F.pad(x, (1, 2, 2, 1))", pad(x, {1, 2, 2, 1}));
  CASE(images, "F.pad(x, (2, 2, 2, 2), 'reflect')", pad(x, {2, 2, 2, 2}, PadMode::reflect));
  CASE(images, "F.pad(x, (2, 2, 2, 2), 'replicate')", pad(x, {2, 2, 2, 2}, PadMode::replicate));
  CASE(images, "F.pad(x, (2, 2, 2, 2), 'circular')", pad(x, {2, 2, 2, 2}, PadMode::circular));
  CASE(wide, "x.unfold(1, 16, 8).contiguous()", unfold(x, 1, 16, 8));
  CASE(sizes, "x.roll(2, 0)", roll(x, 2, 0));
  CASE(sizes + ON(f32({50'021, 3})), "x.flip(0)", flip(x, 0));
  CASE(sizes, "x.roll(2, 1)", roll(x, 2, 1));
  CASE(sizes + ON(f32({50'021, 3})), "x.flip(1)", flip(x, 1));
  CASE(ON(f32({503, 61})) + ON(f32({7, 5})), "x.tile(2, 3)", tile(x, {2, 3}));
  CASE(sizes, "x.tril()", tril(x));
  CASE(ON(f32({9, 61, 61})), "x.triu(1)", triu(x, 1));

  cases.family = "indexing";
  const Forms rows = ON(f32({250'007, 3}), below(250'007, {100'003})) + ON(f32({5003, 64}), below(5003, {4001})) +
      ON(f64({100'003}), below(100'003, {100'003})) + ON(f32({7, 5}), below(7, {4}));
  const Forms columns = ON(f32({1003, 251}), below(251, {1003, 37}), f32({1003, 37})) +
      ON(f32({250'007, 3}), below(3, {250'007, 1}), f32({250'007, 1})) + ON(f32({7, 5}), below(5, {7, 2}), f32({7, 2}));
  const Forms down = ON(f32({1003, 251}), below(1003, {503, 251}), f32({503, 251}));
  CASE(rows, "x.index_select(0, y)", index_select(x, 0, y));
  CASE(ON(f32({1003, 251}), below(251, {101})), "x.index_select(1, y)", index_select(x, 1, y));
  CASE(rows, "x[y]", x[y]);
  CASE(ON(f32({5003, 64}), below(5003, {20'011}), f32({20'011, 64})) + ON(f32({50'021, 3}), below(50'021, {100'003}), f32({100'003, 3})), "x.index_add(0, y, z)", index_add(x, 0, y, z));
  CASE(columns, "x.gather(1, y)", gather(x, 1, y));
  CASE(columns, "x.scatter_add(1, y, z)", scatter_add(x, 1, y, z));
  CASE(columns, "x.scatter(1, y, z)", scatter(x, 1, y, z));
  CASE(down, "x.gather(0, y)", gather(x, 0, y));
  CASE(down, "x.scatter_add(0, y, z)", scatter_add(x, 0, y, z));
  CASE(down, "x.scatter(0, y, z)", scatter(x, 0, y, z));
  CASE(columns, "x.scatter_reduce(1, y, z, 'amax')", scatter_reduce(x, 1, y, z, ScatterReduction::amax));
  CASE(columns, "x.scatter_reduce(1, y, z, 'mean')", scatter_reduce(x, 1, y, z, ScatterReduction::mean));
  CASE(ON(f32({10'007, 64}), below(10'007, {32, 61})), "F.embedding(y, x)", embedding(y, x));
  CASE(ON(below(37, {10'007})) + ON(below(37, {7})), "F.one_hot(x, 37)", one_hot(x, 37));
  CASE(ON(f32({503, 61})), "x.repeat_interleave(3, 0)", repeat_interleave(x, 3, 0));
  CASE(ON(f32({503, 61})), "x.repeat_interleave(3, 1)", repeat_interleave(x, 3, 1));
  CASE(ON(f32({5003, 61}), below(4, {5003})), "x.repeat_interleave(y, 0)", repeat_interleave(x, y, 0));
  CASE(ON(f32({250'007, 3}), mask({250'007})), "x[y]", x[y]);
  CASE(ON(f32({1003, 251}), mask({1003, 251})), "x.masked_select(y)", masked_select(x, y));
  CASE(ON(f32({1003, 251}), below(1003, {10'007}), below(251, {10'007})), "x[y, z]", x[{y, z}]);
  CASE(ON(f32({1003, 251}), f32({251})), "x.select_scatter(y, 0, 5)", with_slice(x, {5}, y));
  CASE(ON(f32({5003, 64}), below(5003, {1009}), f32({1009, 64})), "x.index_put((y,), z)", with_slice(x, {y}, z));
  CASE(ON(f32({1003, 251}), mask({1003, 251})), "x.index_put((y,), torch.zeros(()))", with_slice(x, {y}, 0));
  CASE(ON(f32({251, 1003}), f32({1003})), "with_each_row(x, y)", with_each_row(x, y));
  CASE(ON(f32({50'021, 4}), below(5003, {50'021})), "segment_softmax(x, y, 5003)", segment_softmax(x, y, 5003));

  cases.family = "products";
  const Forms products = ON(f32({257, 263}), f32({263, 251})) + ON(f64({257, 263}), transposed(f64({263, 251}))) +
      ON(f32({1003, 251}), f32({251})) + ON(f32({1003}), f32({1003, 251})) + ON(f32({100'003}), f32({100'003})) +
      ON(f32({50'021, 3}), f32({3, 3})) + ON(f32({10'007, 3, 3}), f32({10'007, 3, 3})) +
      ON(f32({10'007, 3, 3}), f32({10'007, 3, 1})) + ON(f64({3001, 4, 4}), transposed(f64({3001, 4, 4}))) +
      ON(f32({1009, 8, 8}), f32({1009, 8, 8})) + ON(f32({37, 61, 32}), f32({37, 32, 61})) + ON(f32({7, 5}), f32({5, 3})) +
      ON(i64({127, 131}), i64({131, 61}));
  CASE(products, "x @ y", matmul(x, y));
  CASE(ON(f32({127, 263}), f32({251, 263}), f32({251})) + ON(f32({5}), f32({7, 5}), f32({7})), "F.linear(x, y, z)", linear(x, y, z));
  CASE(ON(f32({1003}), f32({251})), "x.outer(y)", outer(x, y));
  CASE(ON(f32({37, 61, 32}), f32({37, 61, 32})), "torch.einsum('bij,bkj->bik', x, y)", einsum("bij,bkj->bik", {x, y}));
  CASE(two, "torch.einsum('ij,ij->i', x, y)", einsum("ij,ij->i", {x, y}));
  CASE(ON(f32({61, 61}), f32({7, 9})), "x.kron(y)", kron(x, y));
  CASE(ON(f32({50'021, 3}), f32({50'021, 3})) + ON(f32({3}), f32({3})), "torch.linalg.cross(x, y)", cross(x, y));
  CASE(ON(f32({503, 64}), f32({509, 64})) + ON(f32({10'007, 37}), f32({7, 37})) + ON(f32({1003, 3}), f32({503, 3})), "torch.cdist(x, y)", cdist(x, y));
  CASE(ON(f32({251, 37}), f32({257, 37})), "torch.cdist(x, y, 1)", cdist(x, y, 1));
  CASE(two, "F.cosine_similarity(x, y)", cosine_similarity(x, y));

  cases.family = "normalization";
  const Forms channels = ON(f32({5, 7, 83, 89}));
  CASE(matrices + channels, "x.softmax(1)", softmax(x, 1));
  CASE(wide, "x.softmax(0)", softmax(x, 0));
  CASE(matrices + channels, "x.log_softmax(1)", log_softmax(x, 1));
  CASE(wide, "x.log_softmax(0)", log_softmax(x, 0));
  CASE(matrices, "F.layer_norm(x, x.shape[1:])", normalize(x));
  const Forms affine = ON(f32({1003, 251}), f32({251}), f32({251})) + ON(f64({7, 5}), f64({5}), f64({5}));
  CASE(affine, "F.layer_norm(x, y.shape, y, z)", layer_norm(x, y.shape(), y, z));
  CASE(affine, "F.rms_norm(x, y.shape, y)", rms_norm(x, y.shape(), y));
  CASE(ON(f32({5, 32, 27, 29}), f32({32}), f32({32})), "F.group_norm(x, 4, y, z)", group_norm(x, 4, y, z));
  CASE(affine + ON(f32({5, 32, 27, 29}), f32({32}), f32({32})), "F.batch_norm(x, None, None, y, z, True)", batch_norm(x, {}, {}, y, z).output);
  const auto heads = [](const Shape& shape) { return ON(normal(shape), normal(shape), normal(shape)); };
  CASE(heads({4, 4, 37, 32}) + heads({1, 4, 509, 64}), "F.scaled_dot_product_attention(x, y, z)", scaled_dot_product_attention(x, y, z));
  CASE(heads({2, 4, 251, 64}), "F.scaled_dot_product_attention(x, y, z, is_causal=True)", scaled_dot_product_attention(x, y, z, {.is_causal = true}));
  CASE(ON(f32({2, 4, 251, 64})), "rotary_embedding(x)", rotary_embedding(x));

  cases.family = "losses";
  const Forms targets = ON(f32({1003, 251}), constant(f32({1003, 251}))) + ON(f64({7, 5}), constant(f64({7, 5})));
  CASE(targets, "F.mse_loss(x, y)", mse_loss(x, y));
  CASE(targets, "F.l1_loss(x, y)", l1_loss(x, y));
  CASE(targets, "F.huber_loss(x, y)", huber_loss(x, y));
  CASE(targets, "F.binary_cross_entropy_with_logits(x, y)", binary_cross_entropy_with_logits(x, y));
  CASE(targets, "F.kl_div(x, y)", kl_div(x, y));
  CASE(targets, "F.cross_entropy(x, y)", cross_entropy(x, y));
  const Forms labels = ON(f32({1003, 251}), below(251, {1003})) + ON(f32({50'021, 3}), below(3, {50'021})) + ON(f32({7, 5}), below(5, {7}));
  CASE(labels, "F.cross_entropy(x, y)", cross_entropy(x, y));
  CASE(labels, "F.nll_loss(x, y)", nll_loss(x, y));
  CASE(labels, "F.cross_entropy(x, y, label_smoothing=0.1)", cross_entropy(x, y, {.label_smoothing = 0.1}));
  CASE(ON(f32({5, 7, 83, 89}), below(7, {5, 83, 89})), "F.cross_entropy(x, y)", cross_entropy(x, y, {.axis = 1}));
  CASE(ON(f32({101, 31, 30}), below(29, {31, 19})), "F.ctc_loss(x.log_softmax(2), y + 1, (101,) * 31, (19,) * 31)", ctc_loss(log_softmax(x), y + 1, full({31}, 101, DType::i64), full({31}, 19, DType::i64)));

  cases.family = "images";
  const Forms signals = ON(f32({5, 16, 1003})), volumes = ON(f32({2, 5, 19, 23, 21}));
  CASE(ON(f32({5, 16, 1003}), f32({24, 16, 5})), "F.conv1d(x, y)", conv1d(x, y));
  CASE(ON(f32({5, 3, 101, 103}), f32({16, 3, 3, 3})) + ON(f32({5, 32, 27, 29}), f32({48, 32, 3, 3})) + ON(f64({2, 8, 27, 29}), f64({8, 8, 5, 5})) + ON(f32({1, 1, 7, 7}), f32({2, 1, 3, 3})), "F.conv2d(x, y, padding=1)", conv2d(x, y, {}, {.padding = 1}));
  CASE(ON(f32({5, 32, 27, 29}), f32({32, 1, 3, 3})), "F.conv2d(x, y, groups=32)", conv2d(x, y, {}, {.groups = 32}));
  CASE(ON(f32({5, 16, 1003}), f32({16, 24, 4})), "F.conv_transpose1d(x, y, stride=2)", conv_transpose1d(x, y, {}, {.stride = 2}));
  CASE(ON(f32({5, 32, 27, 29}), f32({32, 16, 4, 4})), "F.conv_transpose2d(x, y, stride=2)", conv_transpose2d(x, y, {}, {.stride = 2}));
  CASE(ON(f32({2, 8, 15, 17, 16}), f32({8, 8, 3, 3, 3})), "F.conv3d(x, y)", conv3d(x, y));
  CASE(ON(f32({2, 8, 15, 17, 16}), f32({8, 8, 3, 3, 3})), "F.conv_transpose3d(x, y)", conv_transpose3d(x, y));
  CASE(signals, "F.max_pool1d(x, 2)", max_pool1d(x, 2));
  CASE(signals, "F.adaptive_max_pool1d(x, 5)", adaptive_max_pool1d(x, 5));
  CASE(signals, "F.avg_pool1d(x, 2)", avg_pool1d(x, 2));
  CASE(signals, "F.adaptive_avg_pool1d(x, 5)", adaptive_avg_pool1d(x, 5));
  CASE(images + maps, "F.max_pool2d(x, 2)", max_pool2d(x, 2));
  CASE(images + maps, "F.adaptive_max_pool2d(x, 5)", adaptive_max_pool2d(x, 5));
  CASE(images + maps, "F.avg_pool2d(x, 2)", avg_pool2d(x, 2));
  CASE(images + maps, "F.adaptive_avg_pool2d(x, 5)", adaptive_avg_pool2d(x, 5));
  CASE(volumes, "F.max_pool3d(x, 2)", max_pool3d(x, 2));
  CASE(volumes, "F.adaptive_max_pool3d(x, 5)", adaptive_max_pool3d(x, 5));
  CASE(volumes, "F.avg_pool3d(x, 2)", avg_pool3d(x, 2));
  CASE(volumes, "F.adaptive_avg_pool3d(x, 5)", adaptive_avg_pool3d(x, 5));
  CASE(maps, "F.max_pool2d(x, 3, 2, 1)", max_pool2d(x, 3, {.stride = 2, .padding = 1}));
  CASE(maps, "F.adaptive_avg_pool2d(x, 1)", adaptive_avg_pool2d(x, 1));
  CASE(images + maps, "F.interpolate(x, scale_factor=2, mode='nearest')", interpolate(x, {.scale_factor = {2}, .mode = Interpolation::nearest}));
  CASE(images + maps, "F.interpolate(x, scale_factor=2, mode='bilinear')", interpolate(x, {.scale_factor = {2}, .mode = Interpolation::bilinear}));
  CASE(images + maps, "F.interpolate(x, scale_factor=2, mode='bicubic')", interpolate(x, {.scale_factor = {2}, .mode = Interpolation::bicubic}));
  CASE(ON(f32({5, 3, 101, 103}), f32({5, 97, 89, 2})) + ON(f32({5, 32, 27, 29}), f32({5, 27, 29, 2})), "F.grid_sample(x, y, align_corners=False)", grid_sample(x, y));
  CASE(maps, "F.pixel_shuffle(x, 2)", pixel_shuffle(x, 2));
}

void add_numerics(Cases& cases) {
  cases.family = "fourier";
  const Forms pair = ON(f32({1003, 251}), f32({1003, 251}));
  const Forms waves = ON(f32({1 << 18})) + ON(f32({251, 1024})) + ON(f64({61, 1000})) + ON(f32({127, 1009})) + ON(f32({5003, 16})) + ON(f32({64}));
  const Forms complex_waves = ON(f32({1 << 16}), f32({1 << 16})) + ON(f32({251, 513}), f32({251, 513}));
  const Forms planes = ON(f32({5, 128, 128})), complex_planes = ON(f32({5, 128, 65}), f32({5, 128, 65}));
  CASE(waves, "torch.fft.rfft(x)", fft::rfft(x));
  CASE(ON(f32({1024, 251})), "torch.fft.rfft(x, dim=0)", fft::rfft(x, {.axis = 0}));
  CASE(complex_waves, "torch.fft.fft(c)", fft::fft(Complex{x, y}));
  CASE(complex_waves, "torch.fft.ifft(c)", fft::ifft(Complex{x, y}));
  CASE(ON(f32({251, 513}), f32({251, 513})) + ON(f32({65537}), f32({65537})), "torch.fft.irfft(c)", fft::irfft({x, y}));
  CASE(planes, "torch.fft.fft2(x)", fft::fft2(x));
  CASE(planes, "torch.fft.rfft2(x)", fft::rfft2(x));
  CASE(complex_planes, "torch.fft.ifft2(c)", fft::ifft2({x, y}));
  CASE(complex_planes, "torch.fft.irfft2(c)", fft::irfft2({x, y}));
  CASE(planes, "torch.fft.fftshift(x)", fft::fftshift(x));
  CASE(planes, "torch.fft.ifftshift(x)", fft::ifftshift(x));
  CASE(Forms(1), "torch.fft.fftfreq(1024)", fft::fftfreq(1024));
  CASE(Forms(1), "torch.fft.rfftfreq(1024)", fft::rfftfreq(1024));
  CASE(pair, "torch.polar(x, y)", polar(x, y));
  CASE(pair, "c.angle()", angle({x, y}));
  CASE(pair, "c.abs()", abs(Complex{x, y}));
  CASE(pair, "c * c.conj()", Complex{x, y} * conj({x, y}));

  cases.family = "linalg";
  const Forms squares = ON(definite({127, 127})) + ON(definite({61, 61}, DType::f64)) + ON(definite({3001, 3, 3})) +
      ON(definite({251, 8, 8}, DType::f64)) + ON(definite({4, 4}));
  const Forms systems = ON(definite({127, 127}), f32({127, 37})) + ON(definite({251, 251}, DType::f64), f64({251, 1})) +
      ON(definite({3001, 3, 3}), f32({3001, 3, 1})) + ON(definite({4, 4}), f32({4, 1}));
  const Forms tall = ON(normal({1003, 37}));
  CASE(squares, "torch.linalg.inv(x)", linalg::inv(x));
  CASE(squares, "torch.linalg.det(x)", linalg::det(x));
  CASE(squares, "torch.linalg.cholesky(x)", linalg::cholesky(x));
  CASE(squares, "torch.linalg.eigh(x)", linalg::eigh(x));
  CASE(squares, "torch.linalg.eigvalsh(x)", linalg::eigvalsh(x));
  CASE(squares, "torch.linalg.svdvals(x)", linalg::svdvals(x));
  CASE(squares, "torch.linalg.matrix_exp(x)", linalg::matrix_exp(x));
  CASE(squares, "torch.linalg.slogdet(x).logabsdet", linalg::slogdet(x).logabsdet);
  const Forms general = ON(normal({61, 61}, DType::f64)) + ON(normal({503, 3, 3}));
  CASE(general, "torch.linalg.eigvals(x).real", linalg::eigvals(x).real);
  CASE(general, "torch.linalg.eig(x).eigenvectors.abs()", abs(linalg::eig(x).eigenvectors));
  CASE(squares, "torch.linalg.lu_factor(x).LU", linalg::lu_factor(x).lu);
  CASE_WITH(pivots = linalg::lu_factor(inputs[0]).pivots, systems, "p = torch.linalg.lu_factor(x).pivots; torch.linalg.lu_solve(x, p, y)", linalg::lu_solve(x, pivots, y));
  CASE(ON(f32({503, 503})) + ON(f32({4, 4})), "x.trace()", trace(x));
  CASE(squares + tall, "torch.linalg.qr(x)", linalg::qr(x));
  CASE(squares + tall, "torch.linalg.svd(x, False)", linalg::svd(x));
  CASE(tall + ON(definite({3001, 3, 3})), "torch.linalg.pinv(x)", linalg::pinv(x));
  CASE(systems, "torch.linalg.solve(x, y)", linalg::solve(x, y));
  CASE(systems, "torch.linalg.solve_triangular(x, y, upper=False)", linalg::solve_triangular(x, y));
  CASE(systems, "y.cholesky_solve(x)", linalg::cholesky_solve(y, x));
  CASE(ON(normal({1003, 37}), f32({1003, 3})) + ON(normal({61, 7}, DType::f64), f64({61, 1})), "torch.linalg.lstsq(x, y).solution", linalg::lstsq(x, y));

  cases.family = "counting and grids";
  const Forms tallied = ON(below(1003, {100'003})) + ON(below(5, {37}));
  CASE(ON(mask({503, 251})) + ON(mask({100'003})) + ON(mask({7, 5})), "x.nonzero()", nonzero(x));
  CASE(tallied + ON(constant(f32({100'003}))), "x.unique()", unique(x));
  CASE(tallied, "x.unique(return_inverse=True, return_counts=True)", unique_all(x));
  CASE(tallied, "x.bincount()", bincount(x));
  CASE(ON(below(1003, {100'003}), constant(f32({100'003}))), "x.bincount(y)", bincount(x, y));
  CASE(ON(i64({100'003}), i64({100'003})) + ON(constant(f32({100'003})), constant(f32({100'003}))), "x // y", floor_divide(x, y));
  CASE(ON(f32({503}), f32({251})), "torch.meshgrid(x, y, indexing='ij')", meshgrid({x, y}));
  CASE(ON(f32({16, 2, 3})), "F.affine_grid(x, (16, 3, 61, 67))", affine_grid(x, {16, 3, 61, 67}));

  cases.family = "creation";
  CASE(Forms(1), "torch.zeros(1003, 251)", zeros({1003, 251}));
  CASE(Forms(1), "torch.eye(503)", eye(503));
  CASE(Forms(1), "torch.arange(100003)", arange(100'003));
  CASE(Forms(1), "torch.linspace(0, 1, 100003)", linspace(0, 1, 100'003));
  CASE(Forms(1), "torch.rand(1003, 251)", rand({1003, 251}));
  CASE(Forms(1), "torch.randn(1003, 251)", randn({1003, 251}));
  CASE(Forms(1), "torch.randn(7, 5)", randn({7, 5}));
  CASE(Forms(1), "torch.randint(1000, (100003,))", randint(1000, {100'003}));
  CASE(Forms(1), "torch.randperm(100003)", randperm(100'003));
  CASE(ON(constant(f32({1003, 251}))), "x.bernoulli()", bernoulli(x));
  CASE(ON(constant(f32({1003, 251}))), "x.multinomial(5)", multinomial(x, 5));
}
// clang-format on
