// One line for each differentiable op. A public op that has no line here fails the last test.

#include <set>

#include "../public_names.hpp"
#include "../support.hpp"

namespace {

struct OpCheck {
  std::string call;
  /// `x` and `y` are normal, `p` is within (0.1, 0.9), and all three are `[3, 3]`.
  std::function<Tensors(const Tensor& x, const Tensor& y, const Tensor& p)> run;
};

Tensors listed(const Tensor& x) { return {x}; }
Tensors listed(const Tensors& all) { return all; }
Tensors listed(const linalg::SVD& f) { return {f.u, f.s, f.vh}; }
Tensors listed(const BatchNormResult& r) { return {r.output, r.mean, r.variance}; }
Tensors listed(const auto& pair) {
  const auto& [first, second] = pair;
  return {first, second};
}

Tensor definite(const Tensor& x) { return matmul(x, transpose(x)) + eye(3); }
Tensor image(const Tensor& x) { return reshape(x, {1, 1, 3, 3}); }
Tensor wide(const Tensor& x) { return slice(x, 0, 0, 2); }
Tensor ids() { return tensor({2, 0, 2}); }
Tensor places() { return tensor({{0, 2, 2}, {1, 1, 0}}); }

#define OP(...)                                                                         \
  {#__VA_ARGS__, []([[maybe_unused]] const Tensor& x, [[maybe_unused]] const Tensor& y, \
                    [[maybe_unused]] const Tensor& p) { return listed(__VA_ARGS__); }}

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
    OP(rms_norm(x, {3}, y[0])), OP(group_norm(x, 1, y[0], p[0])), OP(batch_norm(x, {}, {}, y[0], p[0])),
    OP(batch_norm(x, y[1], p[1], y[0], p[0])), OP(rotary_embedding(cat({x, y}, 1), {.offset = 2})),
    OP(scaled_dot_product_attention(x, y, p, {.mask = p, .is_causal = true, .dropout = 0.2})),

    OP(mse_loss(x, y)), OP(l1_loss(x, y)), OP(huber_loss(x, y)), OP(cross_entropy(x, ids(), {.ignore_index = 0})),
    OP(cross_entropy(x, p, {.label_smoothing = 0.1})), OP(nll_loss(x, ids(), {.weight = p[0]})),
    OP(binary_cross_entropy_with_logits(x, p, {.pos_weight = p[0]})), OP(kl_div(x, p)),

    OP(conv1d(x, unsqueeze(y, 2), p[0], {.padding = 1})), OP(conv2d(image(x), image(y), {}, {.stride = 2, .padding = 2})),
    OP(conv_transpose1d(x, unsqueeze(y, 1), {}, {.stride = 2})), OP(conv_transpose2d(image(x), image(y), slice(p[0], 0, 2))),
    OP(max_pool1d(x, 2)), OP(max_pool2d(image(x), 2, {.ceil_mode = true})), OP(avg_pool1d(x, 2, {.padding = 1})),
    OP(avg_pool2d(image(x), 2, {.stride = 1})),

    OP(solve(definite(x), y)), OP(solve_triangular(p + eye(3), y, {.left = false})), OP(inv(definite(x))),
    OP(lstsq(transpose(wide(x)), y)), OP(pinv(wide(x))), OP(det(x)), OP(slogdet(x)), OP(cholesky(definite(x))),
    OP(qr(wide(x))), OP(qr(transpose(wide(x)))), OP(eigh(definite(x))), OP(eigvalsh(definite(x))),
    OP(svd(wide(x))), OP(svd(transpose(wide(x)))), OP(svdvals(x))};

const std::set<std::string> without_gradient{
    "eq", "ne", "lt", "le", "gt", "ge", "logical_and", "logical_or", "logical_xor", "logical_not",
    "isnan", "isinf", "isfinite", "any", "all", "argmax", "argmin", "one_hot"};
// clang-format on

}  // namespace

BOOST_FIXTURE_TEST_SUITE(op_gradients, Fixture)

BOOST_AUTO_TEST_CASE(every_op_has_right_first_and_second_derivatives) {
  const Tensor x = randn({3, 3}), y = transpose(randn({3, 3})), p = 0.1 + 0.8 * rand({3, 3});
  for (const OpCheck& op : op_checks) {
    BOOST_TEST_CONTEXT(op.call) { BOOST_TEST(gradcheck({.order = 2}, op.run, x, y, p)); }
  }
}

BOOST_AUTO_TEST_CASE(every_op_has_right_third_derivatives_along_random_directions) {
  const Tensor x = randn({3, 3}), y = randn({3, 3}), p = 0.1 + 0.8 * rand({3, 3});
  for (const OpCheck& op : op_checks) {
    BOOST_TEST_CONTEXT(op.call) {
      BOOST_TEST(gradcheck({.order = 3, .full_jacobian_limit = 0}, op.run, x, y, p));
    }
  }
}

BOOST_AUTO_TEST_CASE(no_op_turns_f32_into_f64) {
  const Tensor x = randn({3, 3}), y = randn({3, 3}), p = 0.1 + 0.8 * rand({3, 3});
  const DefaultDType unrelated(DType::f64);
  for (const OpCheck& op : op_checks) {
    const bool asks_for_f64 = op.call.find("f64") != op.call.npos ||
                              op.call.find("definite") != op.call.npos ||
                              op.call.find("eye") != op.call.npos;
    BOOST_TEST((asks_for_f64 || op.run(x, y, p)[0].dtype() == DType::f32), op.call);
  }
}

BOOST_AUTO_TEST_CASE(every_op_treats_narrow_floats_as_their_values_in_f32) {
  for (const DType dtype : {DType::bf16, DType::f16}) {
    const Tensors narrow{track(to(randn({3, 3}), dtype)),
                         track(transpose(to(randn({3, 3}), dtype))),
                         track(to(0.1 + 0.8 * rand({3, 3}), dtype))};
    Tensors wide;
    for (const Tensor& x : narrow) wide.push_back(track(to(x, DType::f32)));
    for (const OpCheck& op : op_checks) {
      BOOST_TEST_INFO_SCOPE(op.call << " in " << dtype);
      const auto results = [&](const Tensors& inputs) {
        manual_seed(1);
        Tensors all = op.run(inputs[0], inputs[1], inputs[2]);
        const Tensor loss = sum(sin(all[0])) + sum(inputs[0] + inputs[1] + inputs[2]);
        for (const Tensor& gradient : grad(loss, inputs)) all.push_back(gradient);
        return all;
      };
      const Tensors got = results(narrow), wanted = results(wide);
      for (std::size_t i = 0; i < got.size(); ++i) BOOST_TEST(close(got[i], wanted[i]));
      BOOST_TEST(got.back().dtype() == DType::f32);
    }
  }
}

BOOST_AUTO_TEST_CASE(every_public_op_is_checked_here_and_listed_in_the_manual) {
  std::string calls;
  for (const OpCheck& op : op_checks) calls += '(' + op.call;
  const std::string manual = read(source_folder / "docs/reference.md");
  for (const std::string& name : public_ops()) {
    BOOST_TEST((without_gradient.contains(name) || calls.find('(' + name + '(') != calls.npos),
               name << " has no gradient check");
    BOOST_TEST(manual.find('`' + name + '`') != manual.npos,
               name << " is not in docs/reference.md");
  }
}

BOOST_AUTO_TEST_SUITE_END()
