// One line for each differentiable op. A public op that has no line here fails a test.

#include "op_table.hpp"

namespace {

Tensor definite(const Tensor& x) {
  return x + transpose(x) + 3 * vector_norm(x) * eye(3, x.dtype());
}
Tensor image(const Tensor& x) { return reshape(x, {1, 1, 3, 3}); }
Tensor volume(const Tensor& x, const Tensor& y) { return reshape(stack({x, y}), {1, 1, 2, 3, 3}); }
Tensor wide(const Tensor& x) { return slice(x, 0, 0, 2); }
Tensor ids() { return tensor({2, 0, 2}); }
Tensor places() { return tensor({{0, 2, 2}, {1, 1, 0}}); }
/// All of a matrix but two elements.
Sparse holed(const Tensor& x) {
  const Tensor rows = tensor({2, 0, 0, 1, 1, 2, 2}), columns = tensor({2, 0, 1, 1, 2, 0, 1});
  return Sparse::from_coordinates(rows, columns, x[{rows, columns}], {3, 3});
}

}  // namespace

using fft::fft2, fft::fftshift, fft::ifft, fft::ifft2, fft::ifftshift, fft::irfft, fft::irfft2,
    fft::rfft, fft::rfft2;
using namespace linalg;

// clang-format off
const std::vector<OpCheck> op_checks{
    OP(add(x, y[0])), OP(sub(x[0], y)), OP(mul(x, y[0][0])), OP(div(x, p)), OP(neg(x)), OP(pow(p, y)),
    OP(pow(x, 3)), OP(atan2(x, y)), OP(logaddexp(x, y)), OP(maximum(x, y)), OP(minimum(x, y)),
    OP(clamp(x, -p, p)), OP(clamp_min(x, y)), OP(clamp_max(x, y)), OP(to(x, DType::f64)),
    OP(where(x > 0, y, p)), OP(masked_fill(x, p > 0.5, y[0][0])),

    OP(abs(x)), OP(square(x)), OP(sqrt(p)), OP(rsqrt(p)), OP(reciprocal(p)), OP(exp(x)), OP(expm1(x)),
    OP(log(p)), OP(log1p(p)), OP(sin(x)), OP(cos(x)), OP(tan(p)), OP(asin(p)), OP(acos(p)), OP(atan(x)),
    OP(sinh(x)), OP(cosh(x)), OP(tanh(x)), OP(erf(x)), OP(erfc(x)), OP(lgamma(p)), OP(digamma(p - 2)),
    OP(polygamma(2, p)), OP(sign(x)), OP(floor(x)), OP(ceil(x)), OP(round(x)),

    OP(relu(x)), OP(leaky_relu(x, 0.2)), OP(elu(x, 0.5)), OP(sigmoid(x)), OP(logsigmoid(x)), OP(silu(x)),
    OP(mish(x)), OP(softplus(x)), OP(gelu(x)), OP(gelu_tanh(x)), OP(dropout(x, 0.4)),

    OP(sum(x, 0)), OP(mean(x)), OP(prod(x, 1)), OP(amax(x, 1)), OP(amin(x)), OP(logsumexp(x, 0)),
    OP(var(x, 1)), OP(stddev(x)), OP(vector_norm(x, 2, 1)), OP(vector_norm(x, 3.5)), OP(cumsum(x, 1)),
    OP(cumprod(x, 0)), OP(sort(x)), OP(topk(x, 2, 0)),

    OP(reshape(transpose(x), {9})), OP(flatten(x)), OP(squeeze(unsqueeze(x, 1))),
    OP(broadcast_to(x, {2, 3, 3})), OP(permute(image(x), {3, 0, 2, 1})), OP(select(x, 1, -1)),
    OP(slice(x, 1, 0, {}, 2)), OP(diagonal(x, 1)), OP(diag_embed(x, -1)), OP(cat({x, wide(y)})),
    OP(stack({x, y}, 1)), OP(unbind(x, 1)), OP(split(x, 2)), OP(chunk(x, 2, 1)), OP(pad(x, {1, -1, 0, 2}, 3)),
    OP(roll(x, 1, 0)), OP(tile(x, {2, 1})), OP(flip(x, 1)), OP(tril(x)), OP(triu(x, 1)),

    OP(index_select(x, 1, ids())), OP(index_add(x, 0, ids(), y, 2)), OP(gather(x, 1, places())),
    OP(scatter_add(x, 0, places(), y)), OP(embedding(places(), x)), OP(repeat_interleave(x, ids(), 0)),
    OP(x[{Slice{{}, {}, -1}, ids()}]), OP(with_slice(x, {Slice{1}, 0}, y[0][0])), OP(masked_select(x, p > 0.4)),

    OP(matmul(x, y)), OP(matmul(x, y[0])), OP(matmul(wide(x), stack({y, p}))), OP(linear(x, wide(y), wide(p[0]))),
    OP(outer(x[0], y[1])), OP(einsum("ii,ij,kj->k", {x, y, p})),

    OP(softmax(x, 0)), OP(log_softmax(x)), OP(normalize(x)), OP(layer_norm(x, {3}, y[0], p[0])),
    OP(rms_norm(x, {3}, y[0], 1e-6)), OP(group_norm(x, 1, y[0], p[0])), OP(batch_norm(x, {}, {}, y[0], p[0])),
    OP(batch_norm(x, y[1], p[1], y[0], p[0])), OP(rotary_embedding(cat({x, y}, 1), {.offset = 2})),
    OP(scaled_dot_product_attention(x, y, p, {.mask = p, .is_causal = true, .dropout = 0.2})),

    OP(mse_loss(x, y)), OP(l1_loss(x, y)), OP(huber_loss(x, y)), OP(cross_entropy(x, ids(), {.ignore_index = 0})),
    OP(cross_entropy(x, p, {.label_smoothing = 0.1})), OP(nll_loss(x, ids(), {.weight = p[0]})),
    OP(binary_cross_entropy_with_logits(x, p, {.pos_weight = p[0]})), OP(kl_div(x, p)),

    OP(conv1d(x, unsqueeze(y, 2), p[0], {.padding = 1})), OP(conv2d(image(x), image(y), {}, {.stride = 2, .padding = 2})),
    OP(conv_transpose1d(x, unsqueeze(y, 1), {}, {.stride = 2})), OP(conv_transpose2d(image(x), image(y), slice(p[0], 0, 2))),
    OP(max_pool1d(x, 2)), OP(max_pool2d(image(x), 2, {.ceil_mode = true})), OP(avg_pool1d(x, 2, {.padding = 1})),
    OP(avg_pool2d(image(x), 2, {.stride = 1})),

    OP(solve(x, y)), OP(solve_triangular(p + eye(3, p.dtype()), y, {.left = false})), OP(inv(x)),
    OP(lstsq(transpose(wide(x)), y)), OP(pinv(wide(x))), OP(det(x)), OP(slogdet(x)), OP(cholesky(definite(x))),
    OP(qr(x)), OP(qr(wide(x))), OP(qr(transpose(wide(x)))), OP(eigh(definite(x))), OP(eigvalsh(definite(x))),
    OP(svd(wide(x))), OP(svd(transpose(wide(x)))), OP(svdvals(x)),
    OP(cholesky_solve(x, p + eye(3, p.dtype()))), OP(matrix_exp(tanh(x))), OP(kron(wide(x), y)), OP(cross(x, y[0])),
    OP(trace(x)), OP(eig(x)), OP(eigvals(x)), OP(lu_factor(x)), OP(lu_solve(p + eye(3, p.dtype()), tensor({2, 3, 3}), y)),

    OP(to_dense(transpose(holed(x)))), OP(matmul(holed(x), y)), OP(matmul(y[0], holed(x))), OP(softmax(holed(x)).values()),
    OP(sampled_matmul(holed(p), x, y).values()), OP(solve(holed(p + eye(3, p.dtype())), y)),
    OP(bincount(ids(), x[0])), OP(floor_divide(x, p)), OP(meshgrid({x[0], y[1]})), OP(affine_grid(unsqueeze(wide(x), 0), {1, 1, 2, 3})),

    OP(asinh(x)), OP(acosh(1 + p)), OP(atanh(p)), OP(exp2(x)), OP(log2(p)), OP(log10(p)), OP(erfinv(p)), OP(trunc(x)),
    OP(hypot(x, y)), OP(xlogy(x, p)), OP(lerp(x, y, p)), OP(remainder(x, p)), OP(nan_to_num(x)), OP(relu6(4 * x)),
    OP(hardswish(3 * x)), OP(glu(cat({x, y}), 0)), OP(median(x, 1)), OP(quantile(x, 0.3)), OP(cummax(x, 1)), OP(logcumsumexp(x, 0)),
    OP(ctc_loss(log_softmax(stack({x, y, p})), tensor({{1, 2}, {1, 1}, {2, 0}}), tensor({3, 3, 2}), tensor({2, 2, 1}))),

    OP(scatter(x, 1, places(), y)), OP(scatter_reduce(x, 0, places(), y, ScatterReduction::amax)),
    OP(scatter_reduce(x, 1, places(), y, ScatterReduction::mean, {.include_self = false})), OP(segment_softmax(x, ids(), 3)),
    OP(cdist(x, y)), OP(cosine_similarity(x, y)), OP(x * searchsorted(sort(p).values, y)),

    OP(interpolate(image(x), {.size = {2, 5}, .mode = Interpolation::bicubic})), OP(pad(x, {2, 1}, PadMode::reflect)),
    OP(grid_sample(image(x), unsqueeze(stack({2 * p - 1, transpose(p)}, 2), 0))), OP(unfold(x, 0, 2, 1)),
    OP(pixel_shuffle(reshape(x, {9, 1, 1}), 3)), OP(adaptive_avg_pool1d(x, 2)), OP(adaptive_max_pool1d(x, 2)),
    OP(adaptive_avg_pool2d(image(x), {1, 2})), OP(adaptive_max_pool2d(image(x), {2, 1})), OP(adaptive_avg_pool3d(volume(x, y), 1)),
    OP(adaptive_max_pool3d(volume(x, y), 2)), OP(conv3d(volume(x, y), volume(p, x), {}, {.padding = {1, 0, 0}})),
    OP(conv_transpose3d(volume(x, y), volume(p, y), {}, {.padding = {0, 2, 2}})), OP(max_pool3d(volume(x, y), 2)), OP(avg_pool3d(volume(x, y), 2)),

    OP(polar(p, x)), OP(conj(Complex{x, y})), OP(angle(Complex{x, y})), OP(Complex{x, y} / Complex{p, x}),
    OP(fft::fft({x, y}, {.n = 4})), OP(ifft({x, y}, {.axis = 0})), OP(rfft(x)), OP(irfft({x, y})), OP(fft2({x, y})), OP(ifft2({x, y})),
    OP(rfft2(x)), OP(irfft2({x, y})), OP(fftshift(x)), OP(ifftshift(x, 0))};
// clang-format on
