// Every primitive of the CPU, or of the device that SPOOL_DEVICE names, against the reference, over
// dtypes and layouts, and at sizes on both sides of those at which a kernel takes another path.

#include <regex>

#include <spool/tensor/layout/shapes.hpp>
#include <spool/tensor/primitives/derived.hpp>

#include "borrowed_backend.hpp"
#include "op_table.hpp"
#include "public_names.hpp"
#include "trials.hpp"

namespace {

using namespace detail;
namespace p = primitives;

/// Draws a trial's operands on the CPU, alike for every device, and moves them to one.
struct Operands {
  DType dtype;
  Device device;

  Tensor put(const Tensor& x) const { return to(x, device); }
  Tensor drawn(const Shape& shape) const {
    const Tensor x = random_view(shape, widened(dtype) == DType::f32 ? DType::f32 : DType::f64);
    if (is_floating(dtype)) return to(x, dtype);
    return dtype == DType::boolean ? x > 0 : to(9 * x, dtype);
  }
  Tensor operator()(const Shape& shape) const { return put(drawn(shape)); }
  Tensor target(const Shape& shape) const { return put(p::copied(drawn(shape))); }
  Tensor indices(Size bound, const Shape& shape) const { return put(randint(bound, shape)); }
  Tensor definite(Size batch, Size n) const {
    const Tensor x = drawn({batch, n, n}) / static_cast<double>(4 * n);
    return put(x + transpose(x) + 3 * eye(n, dtype));
  }
  /// With the channels innermost, or not.
  Tensor images(const Shape& shape) const {
    return put(stored_as(drawn(shape), pick({0, 1}) == 0 ? Axes{0, 1, 2, 3} : Axes{0, 2, 3, 1}));
  }
};

Size any_length() { return pick({1, 2, 3, 7, 8, 9, 15, 16, 17, 33, 255, 257, 1025}); }
Shape cube() { return {pick({1, 2, 3}), pick({1, 5, 17}), any_length()}; }
Size any_axis() { return pick({0, 1, 2}); }
Size side() { return pick({1, 2, 5, 17}); }
Order any_order() { return pick({0, 1}) == 0 ? Order::ascending : Order::descending; }

Range range_in(const Shape& shape) {
  const Size axis = any_axis(), step = pick({1, 1, 2, 3}), start = pick({0, shape[axis] / 2});
  return {axis, start, (shape[axis] - start + step - 1) / step, step};
}

struct Convolution {
  Convolution() {
    const Size kernel = pick({1, 2, 3, 3}), stride = pick({1, 1, 2}), dilation = pick({1, 1, 1, 2});
    const auto slide = [&](Size size) -> Slide {
      const Size padding = kernel / 2;
      return {size,    (size + 2 * padding - dilation * (kernel - 1) - 1) / stride + 1,
              kernel,  stride,
              padding, dilation};
    };
    const Size in = pick({1, 4, 16, 34}), groups = pick({1, 1, std::gcd(in, Size{2}), in}),
               batch = pick({1, 2});
    const Size out = groups == in ? in : pick({2, 16, 34});
    window = {slide(pick({5, 13})), slide(pick({5, 14})), groups};
    x = {batch, in, window.rows.input, window.columns.input};
    y = {batch, out, window.rows.output, window.columns.output};
    weight = {out, in / groups, kernel, kernel};
    pooled = resized(y, 1, in);
  }

  Window window;
  Shape x, y, weight, pooled;
};

Maxima pooled(const Operands& o, const Convolution& c) {
  return p::window_maxima(o.images(c.x), {c.window.rows, c.window.columns});
}

Tensors changed(Tensor target, const auto& change) {
  change(target);
  return {target};
}

enum class Takes : std::uint8_t { any_dtype, numbers, floats };

struct Check {
  std::string primitive;
  Takes takes;
  std::function<Tensors(const Operands& o, const Shape& s)> run;
};

#define PRIMITIVE(name, takes, ...)                                                     \
  {#name, Takes::takes,                                                                 \
   []([[maybe_unused]] const Operands& o, [[maybe_unused]] const Shape& s) -> Tensors { \
     __VA_ARGS__;                                                                       \
   }}

// clang-format off
const std::vector<Check> checks{
  PRIMITIVE(filled, any_dtype, return {p::filled(o.device, s, 2.0, o.dtype), p::filled(o.device, s, Size{-3}, o.dtype)}),
  PRIMITIVE(drawn, floats, const Generator at(pick({0, 7}), any_length());
    return {p::drawn(o.device, {at, s, o.dtype, Draw::Uniform{}}), p::drawn(o.device, {at, s, o.dtype, Draw::DropoutMask{0.3}}),
            p::drawn(o.device, {at, s, DType::i64, Draw::Integers{-5, Size{1} << 60}})}),
  PRIMITIVE(counted, floats, return {p::counted(o.device, s[2])}),
  PRIMITIVE(cast, any_dtype, Tensors all; const Tensor x = o(s);
    for (const DType to : {DType::f32, DType::f64, DType::bf16, DType::f16, DType::i64, DType::boolean}) all.push_back(p::cast(x, to));
    return all),

  PRIMITIVE(reshaped, any_dtype, return {p::reshaped(o(s), {s[2], s[0] * s[1]})}),
  PRIMITIVE(expanded, any_dtype, return {p::expanded(o(resized(s, any_axis(), 1)), {2, s[0], s[1], s[2]})}),
  PRIMITIVE(permuted, any_dtype, return {p::permuted(o(s), randperm(3).to_vector<Size>())}),
  PRIMITIVE(transposed, any_dtype, return {p::transposed(o(s), any_axis(), any_axis())}),
  PRIMITIVE(sliced, any_dtype, return {p::sliced(o(s), range_in(s))}),
  PRIMITIVE(selected, any_dtype, const Size axis = any_axis(); return {p::selected(o(s), axis, s[axis] / 2)}),
  PRIMITIVE(diagonal_of, any_dtype, return {p::diagonal_of(o(s), pick({-1, 0, 2}), pick({0, 1}), 2)}),
  PRIMITIVE(joined, any_dtype, const Size axis = any_axis();
    const Tensors parts{o(s), o(resized(s, axis, 2))}, alike{o(s), o(s)};
    return {p::joined(parts, axis, resized(s, axis, s[axis] + 2)), p::joined(alike, 1, {s[0], 2, s[1], s[2]})}),

  PRIMITIVE(check_range, floats, const Tensor indices = o.indices(4, s);
    p::check_range("op", "index", indices, 4);
    const DefaultDevice to_wait_for(o.device);
    CHECK_ERROR(p::check_range("op", "index", indices + 4, 4), "op", "index", "[0, 4)");
    CHECK_ERROR(p::check_range("op", "index", indices - 4, 4), "op", "index", "[0, 4)");
    return {}),
  PRIMITIVE(take, any_dtype, const Size axis = any_axis(); return {p::take(o(s), axis, o.indices(s[axis], {2, side()}))}),
  PRIMITIVE(add_at, numbers, const Size axis = any_axis(), count = side();
    return changed(o.target(s), [&](Tensor& t) { p::add_at(t, axis, o.indices(s[axis], {count}), o(resized(s, axis, count))); })),
  PRIMITIVE(put_rows, any_dtype,
    return changed(o.target(s), [&](Tensor& t) { p::put_rows(t, o.indices(s[0], {4}), o(resized(s, 0, 4))); })),
  PRIMITIVE(raise_rows, numbers,
    return changed(o.target(s), [&](Tensor& t) { p::raise_rows(t, o.indices(s[0], {4}), o(resized(s, 0, 4))); })),
  PRIMITIVE(write_region, any_dtype, const Range r = range_in(s);
    const auto region = detail::layout::region_in(s, [&](const Tensor& all) { return p::sliced(all, r); });
    return changed(o.target(s), [&](Tensor& t) { p::write_region(t, region, o(resized(region.shape, 0, 1))); })),
  PRIMITIVE(add_into_slice, floats, const Range r = range_in(s);
    return changed(o.target(s), [&](Tensor& t) { p::add_into_slice(t, r, o(resized(s, r.axis, r.count))); })),
  PRIMITIVE(gather_elements, any_dtype, const Size axis = any_axis();
    return {p::gather_elements(o(s), axis, o.indices(s[axis], resized(s, axis, side())))}),
  PRIMITIVE(scatter_add_elements, numbers, const Size axis = any_axis(); const Shape part = resized(s, axis, side());
    return changed(o.target(s), [&](Tensor& t) { p::scatter_add_elements(t, axis, o.indices(s[axis], part), o(part)); })),
  PRIMITIVE(repeated_positions, floats, return {p::repeated_positions(o.indices(3, s))}),

  PRIMITIVE(reduce, numbers, const Tensor x = o(s); const AxisSet axes(pick({1, 2, 3, 4, 5, 6, 7}));
    Shape left = s;
    for (Size axis = 0; axis < 3; ++axis) left[axis] = axes[axis] ? 1 : s[axis];
    return {p::reduce(Reducer::sum, x, axes, left), p::reduce(Reducer::maximum, x, axes, left), p::reduce(Reducer::minimum, x, axes, left)}),
  PRIMITIVE(running_sums, numbers, return {p::running_sums(o(s), any_axis())}),
  PRIMITIVE(sorted_positions, numbers, const Size axis = any_axis();
    return {p::sorted_positions(o(s), axis, any_order(), {0, pick({1, s[axis] / 2, s[axis]})}),
            p::sorted_positions(o(s), axis, any_order(), {s[axis] / 2, 1})}),
  PRIMITIVE(reversed, numbers, return {p::reversed(o(s), any_axis())}),
  PRIMITIVE(put_elements, numbers, const Size axis = any_axis(); const Shape some = resized(s, axis, pick({1, 5}));
    return changed(o.target(s), [&](Tensor& t) { p::put_elements(t, axis, o.indices(s[axis], some), o(some)); })),
  PRIMITIVE(running_leaders, numbers, return {p::running_leaders(o(s), any_axis())}),
  PRIMITIVE(first_position, numbers, return {p::first_position(o(s), any_axis(), any_order())}),

  PRIMITIVE(batched_product, floats, const Size n = pick({1, 7, 16, 17, 70});
    return {p::batched_product(o(s), o({pick({1, s[0]}), s[2], n}), {s[0]})}),
  PRIMITIVE(weight_product, floats, const Size m = pick({1, 6, 7, 65}), n = pick({1, 7, 16, 17, 170});
    const Tensor x = o({m, s[2]}), narrow = Operands{o.dtype == DType::f32 ? DType::bf16 : o.dtype, o.device}({n, s[2]});
    return {p::weight_product(x, o({n, s[2]}), WeightLayout::out_by_in, o({n})), p::weight_product(x, narrow, WeightLayout::out_by_in, {}),
            p::weight_product(x, o({s[2], n}), WeightLayout::in_by_out, o({m, n}))}),
  PRIMITIVE(add_transposed_product, floats, const Size m = side(), n = pick({1, 16, 70});
    return changed(pick({0, 1}) == 0 ? Tensor() : o.target({m, n}), [&](Tensor& t) { p::add_transposed_product(t, o({s[2], m}), o({s[2], n})); })),

  PRIMITIVE(fourier_rows, floats, const Shape rows = resized(s, 2, pick({1, 2, 7, 16, 60, 77})); return listed(p::fourier_rows(o(rows), o(rows)))),
  PRIMITIVE(real_fourier_rows, floats, return listed(p::real_fourier_rows(o(resized(s, 2, pick({2, 4, 14, 60})))))),
  PRIMITIVE(waves_of_rows, floats, const Shape rows = resized(s, 2, pick({2, 3, 8, 31})); return {p::waves_of_rows(o(rows), o(rows))}),

  PRIMITIVE(lu_solve, floats, return {p::lu_solve("solve", o.definite(s[0], s[1]), o({s[0], s[1], side()}))}),
  PRIMITIVE(triangular_solve, floats,
    return {p::triangular_solve(o.definite(s[0], s[1]), o({s[0], s[1], side()}), pick({0, 1}) == 0, pick({0, 1}) == 0)}),
  PRIMITIVE(log_determinant, floats, return listed(p::log_determinant(-o.definite(s[0], s[1])))),
  PRIMITIVE(cholesky_factor, floats, return {p::cholesky_factor(o.definite(s[0], s[1]))}),
  PRIMITIVE(qr_factors, floats, const auto [q, r] = p::qr_factors(o({s[0], s[1], pick({2, 40})})); return {abs(q), abs(r), matmul(q, r)}),
  PRIMITIVE(lu_factors, floats, const auto [lu, pivots] = p::lu_factors(o.definite(s[0], s[1])); return {lu, pivots}),
  PRIMITIVE(general_eigen, floats, const Tensor a = o.definite(s[0], s[1]); const auto [w, zero, v, none] = p::general_eigen(a, true);
    return {w, p::general_eigen(a, false)[0], matmul(a, square(v) + square(none))}),
  PRIMITIVE(symmetric_eigen, floats, const Tensor a = o.definite(s[0], s[1]); const auto [w, v] = p::symmetric_eigen(a, true);
    return {w, p::symmetric_eigen(a, false)[0], matmul(v * unsqueeze(w, 1), transpose(v))}),
  PRIMITIVE(singular_factors, floats, const Tensor a = o({s[0], s[1], side()}); const auto [u, w, vh] = p::singular_factors(a, true);
    return {w, p::singular_factors(a, false)[1], matmul(u * unsqueeze(w, 1), vh)}),

  PRIMITIVE(draw_bernoulli, floats, return {p::draw_bernoulli(o.put(rand(s, o.dtype)), default_generator())}),
  PRIMITIVE(draw_classes, floats, return {p::draw_classes(o.put(rand({s[1], s[2] + 1}, o.dtype)), 2, pick({0, 1}) == 0, default_generator())}),

  PRIMITIVE(softmax_rows, floats, return {p::softmax_rows(o(s)), p::softmax_rows(o.put(full(s, -inf, o.dtype)))}),
  PRIMITIVE(log_softmax_rows, floats, return {p::log_softmax_rows(o(s)), p::log_softmax_rows(o.put(full(s, -inf, o.dtype)))}),
  PRIMITIVE(softmax_rows_backward, floats, return {p::softmax_rows_backward(o(s), o(s))}),
  PRIMITIVE(label_losses, floats, return {p::label_losses(o({s[1], s[2]}), o.indices(s[2], {s[1]}), 1)}),
  PRIMITIVE(cross_entropy_backward, floats, return {p::cross_entropy_backward(o({s[1]}), o({s[1], s[2]}), o.indices(s[2], {s[1]}), 1)}),
  PRIMITIVE(normalize_rows, floats, return listed(p::normalize_rows(o(s), 0.1))),
  PRIMITIVE(normalize_rows_backward, floats, return {p::normalize_rows_backward(o(s), o(s), o({s[0], s[1], 1}))}),
  PRIMITIVE(channel_means, floats, const Shape x = Convolution().x;
    const auto [first, products] = p::channel_means(o.images(x), o({x[1]}), o.images(x), o({x[1]}));
    return {to(first, o.dtype), to(products, o.dtype)}),

  PRIMITIVE(convolve, floats, const Convolution c;
    return {p::convolve(o.images(c.x), o(c.weight), pick({0, 1}) == 0 ? Tensor() : o({c.y[1]}), c.window)}),
  PRIMITIVE(convolve_to_input, floats, const Convolution c; return {p::convolve_to_input(o.images(c.y), o(c.weight), c.window)}),
  PRIMITIVE(convolve_to_weight, floats, const Convolution c; return {p::convolve_to_weight(o.images(c.y), o.images(c.x), c.window)}),
  PRIMITIVE(window_maxima, floats, return {pooled(o, {}).values}),
  PRIMITIVE(read_winners, floats, const Convolution c;
    return {p::read_winners(o.images(c.x), pooled(o, c).winners, {c.window.rows, c.window.columns})}),
  PRIMITIVE(add_to_winners, floats, const Convolution c;
    return {p::add_to_winners(o.images(c.pooled), pooled(o, c).winners, {c.window.rows, c.window.columns})}),

  // Through its op, since its operands come in a struct.
  PRIMITIVE(attend, floats, const Size queries = pick({47, 49}), keys = pick({100, 257});
    const Tensors x{track(o({queries, 5})), track(o({keys, 5})), track(o({keys, 3})), track(o({queries, keys}))};
    const Tensor y = scaled_dot_product_attention(x[0], x[1], x[2], {.is_causal = s[0] == 1, .dropout = 0.2}) +
                     scaled_dot_product_attention(x[0], x[1], x[2], {.mask = x[3]});
    Tensors all = grad(sum(sin(y)), x);
    all.push_back(y);
    return all),

  // The ops' own formulas, which between them have every operation of a Term.
  PRIMITIVE(map, floats, const Tensor x = o(s), y = o(resized(s, any_axis(), 1)), u = o.put(0.1 + 0.8 * rand(s, o.dtype));
    return {x + y, x - y, x * y, x / u, -x, abs(x), pow(u, y), atan2(x, y), sqrt(u), exp(x), expm1(x), log(u), log1p(u), sin(x),
            cos(x), tan(u), asin(u), acos(u), atan(x), sinh(x), cosh(x), tanh(x), erf(x), erfc(x), floor(x), ceil(x), round(x),
            lgamma(u), digamma(u), x % u, sigmoid(x), gelu(x), maximum(x, y), x == y, x < y, x <= y, where(x > y, x, u)}),
  PRIMITIVE(map, numbers, const Tensor x = o(s), y = o(resized(s, any_axis(), 1));
    return {x + y, x - y, x * y, -x, abs(x), pow(x, 3), x % -4, minimum(x, y), x == y, (x < y) ^ (x >= 0), where(x > y, x, y)})};
// clang-format on

std::vector<DType> dtypes_of(Takes takes) {
  switch (takes) {
    case Takes::any_dtype:
      return {DType::f32, DType::f64, DType::i64, DType::boolean, DType::bf16, DType::f16};
    case Takes::numbers: return {DType::f32, DType::f64, DType::i64};
    case Takes::floats: break;
  }
  return {DType::f32, DType::f64};
}

/// Floats of f32 and f64 may differ by their rounding, beside the largest; all else is exact.
Verdict agrees(const Tensor& actual, const Tensor& expected) {
  if (actual.dtype() != expected.dtype()) return {false, "the dtypes differ"};
  if (actual.dtype() == DType::i64)
    return {actual.shape() == expected.shape() &&
                actual.to_vector<Size>() == expected.to_vector<Size>(),
            "the integers differ"};
  const double tolerance = actual.dtype() == DType::f32   ? 1e-5
                           : actual.dtype() == DType::f64 ? 1e-13
                                                          : 0;
  double largest = 1;
  for (const double x : expected.to_vector<double>())
    largest = std::isinf(x) ? largest : std::max(largest, std::abs(x));
  return allclose(actual, expected, {.rtol = 0, .atol = tolerance * largest});
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(backends, OnCpu)

BOOST_AUTO_TEST_CASE(every_primitive_matches_the_reference) {
  BorrowedBackend least("least");
  const std::vector others =
      chosen == Device::cpu() ? std::vector{chosen, least.device()} : std::vector{chosen};
  const int threads = num_threads();
  // After `--` may come fewer trials, for a simulator, and then which of how many shards this is.
  const auto& program = boost::unit_test::framework::master_test_suite();
  const auto argument = [&](int k, std::size_t usual) {
    return program.argc > k ? std::stoul(program.argv[k]) : usual;
  };
  const std::size_t trials = argument(1, 48), shard = argument(2, 0), shards = argument(3, 1);
  for (std::size_t number = 0; const Check& check : checks) {
    if (number++ % shards != shard) continue;
    const std::vector<DType> dtypes = dtypes_of(check.takes);
    for (std::size_t trial = 0; trial < trials; ++trial) {
      set_num_threads(trial / 6 % 2 == 0 ? 1 : 3);
      const DType dtype = dtypes[trial % dtypes.size()];
      const auto results_on = [&](Device device) {
        manual_seed(trial);
        return check.run({dtype, device}, cube());
      };
      BOOST_TEST_INFO_SCOPE(check.primitive << " in " << dtype << ", trial " << trial);
      const Tensors expected = results_on(Device::reference());
      for (const Device device : others) {
        for (std::size_t k = 0; const Tensor& actual : results_on(device)) {
          BOOST_TEST_INFO_SCOPE("result " << k << " on " << device);
          BOOST_TEST(actual.device() == device);
          BOOST_TEST(agrees(actual, expected[k++]));
        }
      }
    }
  }
  set_num_threads(threads);
}

BOOST_AUTO_TEST_CASE(a_tiny_epsilon_still_counts) {
  const Tensor x = tensor({{-1e-25, 1e-25}, {3.0, 3.0}, {1e30, 1e30}, {-2.0, 2.0}});
  const double damped = std::sqrt(0.5);
  for (const Device device : {chosen, Device::reference()}) {
    BOOST_TEST(close(layer_norm(to(x, device), {2}, {}, {}, 1e-50),
                     tensor({{-damped, damped}, {0.0, 0.0}, {0.0, 0.0}, {-1.0, 1.0}})));
  }
}

BOOST_AUTO_TEST_CASE(the_last_nan_in_a_window_takes_its_gradient) {
  const Tensor image = reshape(tensor({not_a_number, 1.0, not_a_number, 0.0}), {1, 1, 2, 2});
  for (const Device device : {chosen, Device::reference()}) {
    const Tensor x = track(to(image, device));
    const Tensor y = max_pool2d(x, 3, {.stride = 1, .padding = 1});
    BOOST_TEST(same(flatten(grad(sum(y), x)), tensor({0.0, 0.0, 4.0, 0.0})));
  }
}

BOOST_AUTO_TEST_CASE(no_primitive_is_left_out) {
  const std::string header = read(source_folder / "tensor/primitives/primitives.hpp");
  const std::regex declaration(R"(&Backend::(\w+))");
  const std::set<std::string> declared(
      std::sregex_token_iterator(header.begin(), header.end(), declaration, 1), {});
  std::set<std::string> checked;
  for (const Check& check : checks) checked.insert(check.primitive);
  for (const char* declared_apart : {"map", "attend"}) checked.erase(declared_apart);
  BOOST_TEST(checked == declared, boost::test_tools::per_element());

  const std::string rules = read(source_folder / "tensor/backends/batcher/batcher.hpp");
  for (const std::string& name : declared) {
    if (header.find("Primitive<&Backend::" + name + ",") != std::string::npos)
      BOOST_TEST(rules.find(' ' + name + '(') != rules.npos, name << " has no rule for vmap");
  }
}

BOOST_AUTO_TEST_SUITE_END()
