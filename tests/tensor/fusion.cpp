#include <thread>

#include <spool/tensor/kernels/fused/generator.hpp>

#include "tangle.hpp"

namespace {

using detail::fusion::is_owed;

bool have_same_bits(const Tensor& a, const Tensor& b) {
  const auto left = a.to_vector<double>(), right = b.to_vector<double>();
  return a.shape() == b.shape() && a.dtype() == b.dtype() &&
         std::ranges::equal(left, right, [](double x, double y) {
           return std::isnan(x) ? std::isnan(y) : x == y && std::signbit(x) == std::signbit(y);
         });
}

/// The rows of a profile that are passes.
std::vector<Profiler::Row> passes_of(const std::function<void()>& body) {
  std::ostringstream ignored;
  const Profiler profiler(ignored);
  body();
  auto rows = profiler.rows();
  std::erase_if(rows, [](const Profiler::Row& row) { return !row.op.starts_with("(fused) "); });
  return rows;
}

Size bytes_asked_for_by(const std::function<void()>& body) {
  const std::size_t before = detail::pool::cache.requested;
  body();
  return static_cast<Size>(detail::pool::cache.requested - before);
}

/// Counts how many of its tensors are alive.
class Batches {
 public:
  Tensor next(Size size) {
    struct Held final : detail::Storage {
      Held(Size count, std::shared_ptr<int> its_token)
          : Storage(Device::cpu()), values(count, 1), token(std::move(its_token)) {}
      std::vector<float> values;
      std::shared_ptr<int> token;
    };
    most_alive = std::max(most_alive, token_.use_count());
    auto held = std::make_unique<Held>(size, token_);
    auto* data = reinterpret_cast<std::byte*>(held->values.data());
    return detail::TensorAccess::make(
        detail::make_array_over(std::move(held), data, {size}, DType::f32));
  }

  long most_alive = 0;

 private:
  std::shared_ptr<int> token_ = std::make_shared<int>();
};

}  // namespace

struct FusedOnCpu : OnCpu {
  Fusing as_by_default{Size{1} << 16};
};

BOOST_FIXTURE_TEST_SUITE(fusion, FusedOnCpu)

BOOST_AUTO_TEST_CASE(large_random_graphs_agree_with_the_reference) {
  const std::array<Shape, 6> shapes{
      {{300, 257}, {22'001, 3}, {7, 41, 5, 47}, {2, 40'001}, {70'001}, {530, 2, 65}}};
  for (unsigned seed = 0; const Shape& shape : shapes) {
    const Tangle graph(++seed, {shape});
    BOOST_TEST_INFO("seed " << seed);
    BOOST_TEST(all_agree(graph.derivatives_on(Device::cpu(), false),
                         graph.derivatives_on(Device::reference(), false), 1e-10));
  }
}

BOOST_AUTO_TEST_CASE(random_graphs_have_the_second_derivatives_that_they_have_op_by_op) {
  std::mt19937 random(1);  // NOLINT(*-random-generator-seed, cert-*)
  const std::array<Size, 12> sizes{1, 2, 3, 5, 8, 15, 16, 17, 33, 70, 513, 2100};
  for (unsigned seed = 0; seed < 300; ++seed) {
    Shape shape;
    while (shape.size() <= seed % 5) {
      const Size size = sizes[random() % sizes.size()];
      if (shape.numel() * size <= 80'000) shape.push_back(size);
    }
    const DType dtype = seed % 2 == 0 ? DType::f32 : DType::f64;
    const Tangle graph(seed, {shape, dtype});
    const auto with = [&](Size fewest) {
      const Fusing fusing(fewest);
      return graph.derivatives_on(Device::cpu(), seed % 3 == 0);
    };
    BOOST_TEST_INFO("seed " << seed << ", shape " << shape);
    BOOST_TEST(
        all_agree(with(Fusing::always), with(Fusing::never), dtype == DType::f32 ? 1e-3 : 1e-10));
  }
}

BOOST_AUTO_TEST_CASE(a_pointwise_result_has_the_same_bits_whenever_it_is_read) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    const Shape shape = seed % 3 == 0 ? Shape{9'001, 9} : Shape{3, 131, 173};
    const Tangle graph(seed, {shape, seed % 2 == 0 ? DType::f32 : DType::f64, false});
    const Tensors fused = graph(graph.leaves);
    BOOST_TEST(is_owed(fused[0]));
    const Fusing off(Fusing::never);
    BOOST_TEST(std::ranges::equal(fused, graph(graph.leaves), have_same_bits), "seed " << seed);
  }
}

BOOST_AUTO_TEST_CASE(so_has_each_function_and_its_slope_at_awkward_values) {
  using Unary = Tensor (*)(const Tensor&);
  std::vector<TensorFunction> functions;
  for (const Unary f : std::initializer_list<Unary>{
           abs,  sqrt,  rsqrt,     exp,       expm1,  log,     log1p,      sin,      cos,
           tan,  asin,  acos,      atan,      sinh,   cosh,    tanh,       erf,      erfc,
           sign, floor, ceil,      round,     relu,   sigmoid, logsigmoid, softplus, silu,
           mish, gelu,  gelu_tanh, hardswish, lgamma, digamma})
    functions.emplace_back(f);
  for (const auto f : {spool::pow, spool::atan2, spool::maximum, spool::logaddexp})
    functions.emplace_back([f](const Tensor& x) { return f(x, flip(detach(x), 0)); });
  functions.emplace_back(
      [](const Tensor& x) { return where(isnan(x) | isinf(x), 0, clamp(x, -1, 2)); });
  for (const DType dtype : {DType::f32, DType::f64}) {
    const Tensor special = tensor(
        {0.0, -0.0, 1.0, -1.0, inf, -inf, not_a_number, 1e-40, -1e-310, 1e30, 88.5, -104.0, 3e5},
        dtype);
    const Tensor x =
        cat({special, randn({200}, dtype), special, 30 * randn({101}, dtype), special});
    for (std::size_t k = 0; k < functions.size(); ++k) {
      // Transposed, each element has other neighbours in its vector.
      const auto with = [&](Size fewest, const Tensor& at) {
        const Fusing fusing(fewest);
        return stack({flatten(functions[k](at)), flatten(slope(functions[k], at))});
      };
      const Tensor rows = reshape(x, {17, 20}),
                   columns = transpose(reshape(flatten(transpose(rows)), {20, 17}));
      BOOST_TEST(have_same_bits(with(Fusing::always, columns), with(Fusing::never, rows)),
                 "function " << k);
    }
  }
}

BOOST_AUTO_TEST_CASE(an_op_keeps_its_denormals_when_a_sweep_computes_it) {
  const Tensor tiny = full({1 << 17}, 1e-30) * 1e-10, x = track(ones({1 << 17}));
  BOOST_TEST(is_owed(tiny));
  BOOST_TEST(close(amin(grad(sum(x * (tiny * 1e30)), x)) * 1e10, ones({}), 1e-4));
}

BOOST_AUTO_TEST_CASE(vmap_is_fused_over_its_examples) {
  const auto layer = [](const Tensor& x) { return tanh(x * x - mean(x * x)); };
  const Tensor xs = randn({700, 100}), fused = vmap(layer)(xs);
  BOOST_TEST(is_owed(fused));
  BOOST_TEST(close(fused[699], layer(xs[699]), 1e-4));
}

BOOST_AUTO_TEST_CASE(a_layer_and_all_its_gradients_take_one_large_pass) {
  const Shape shape{1024, 512};
  const Tensor x = track(randn(shape)), gain = track(randn({512})), target = randn(shape);
  const auto loss = [&] {
    const Tensor z = x * rsqrt(mean(square(x), -1, {.keepdim = true})) * gain;
    return mean(square(z * sigmoid(z) - target));
  };
  const auto passes = passes_of([&] { grad(loss(), {x, gain}); });
  BOOST_TEST_REQUIRE(passes.size() == 1);
  BOOST_TEST(mentions(passes[0].op, {"square", "rsqrt"}));
  BOOST_TEST(passes[0].backward_seconds > 0);
  BOOST_TEST(passes[0].bytes < 2 * 4 * shape.numel());
}

BOOST_AUTO_TEST_CASE(the_differences_of_all_pairs_are_never_stored) {
  const Tensor a = track(randn({512, 64})), b = track(randn({512, 64}));
  Tensor by_a;
  const Size bytes = bytes_asked_for_by([&] {
    const Tensor differences = unsqueeze(a, 1) - b;
    by_a = grad(sum(sum(square(differences), -1)), {a, b})[0];
  });
  BOOST_TEST(bytes < 512 * 512 * 64 * 4 / 8);
  BOOST_TEST(close(by_a / 1024, a - mean(b, 0), 1e-4));
}

BOOST_AUTO_TEST_CASE(a_long_sum_keeps_its_digits) {
  const Tensor tenths = broadcast_to(full({1, 64}, 0.2), {1 << 19, 64}) / 2;
  BOOST_TEST(close(sum(tenths, 0), full({64}, 0.1 * (1 << 19)), 1e-6));
  BOOST_TEST(close(mean(tenths), full({}, 0.1), 1e-6));
  BOOST_TEST(close(mean(tenths * 3e38), full({}, 3e37), 1e-6));
  BOOST_TEST(close(vector_norm(tenths * 1e-30, 2, 1)[0] * 1e30, full({}, 0.8), 1e-6));
}

BOOST_AUTO_TEST_CASE(a_loop_that_reads_nothing_holds_few_of_its_batches) {
  const Size size = 1 << 18;
  Batches summed, listed, reduced;
  Tensor total = zeros({size});
  Tensors results, losses;
  for (int step = 0; step < 200; ++step) total = total + summed.next(size);
  BOOST_TEST(summed.most_alive < 40);
  BOOST_TEST(amin(total).item() == 200);
  for (int step = 0; step < 200; ++step) losses.push_back(mean(2 * reduced.next(size)));
  BOOST_TEST(reduced.most_alive < 40);
  for (int step = 0; step < 40; ++step)
    results.push_back(listed.next(size) * listed.next(size) + listed.next(size));
  BOOST_TEST(listed.most_alive < 40);
}

BOOST_AUTO_TEST_CASE(so_does_one_that_holds_a_huge_broadcast_or_goes_from_thread_to_thread) {
  const Size size = 1 << 18;
  Batches here, there;
  const Tensor points = randn({20'000}), pairs = unsqueeze(points, 1) - points;
  Tensor total = zeros({size});
  for (int step = 0; step < 100; ++step) total = total + here.next(size);
  BOOST_TEST(here.most_alive < 40);
  BOOST_TEST(is_owed(pairs));
  for (int step = 0; step < 100; ++step)
    std::thread([&] { total = total + there.next(size); }).join();
  BOOST_TEST(there.most_alive < 40);
  BOOST_TEST(amin(total).item() == 200);
}

BOOST_AUTO_TEST_CASE(a_dear_value_that_is_used_again_and_again_is_soon_stored) {
  const Tensor x = randn({300, 300}), z = randn({4, 300, 300}), points = randn({300});
  const Tensor smaller = exp(x), turned = transpose(sin(x));
  const Tensor pairs = exp(-square(unsqueeze(points, 1) - points));
  for (int use = 0; use < 3; ++use) {
    for (const Tensor& product : {smaller * z, turned * x, pairs * points}) sum(product).item();
  }
  for (const Tensor& held : {smaller, turned, pairs}) BOOST_TEST(!is_owed(held));
}

BOOST_AUTO_TEST_CASE(a_chain_may_be_of_any_length) {
  const Tensor start = track(zeros({1 << 16}));
  Tensor x = start;
  for (int step = 0; step < 20'000; ++step) x = x + 1;
  BOOST_TEST(same(grad(sum(x), start), ones({1 << 16})));
  BOOST_TEST(amin(x).item() == 20'000);
}

BOOST_AUTO_TEST_CASE(a_pending_op_sees_the_weight_as_it_was_at_the_call) {
  const Parameter weight(ones({1 << 17}));
  const Tensor before = detach(3 * weight);
  optim::SGD sgd({.lr = 0.25});
  sgd.step(weight, backward(sum(square(weight))));
  BOOST_TEST(amax(weight).item() == 0.5);
  BOOST_TEST(amin(before).item() == 3);
}

BOOST_AUTO_TEST_CASE(errors_arise_at_the_call) {
  const Tensor x = ones({1 << 17}) * 2;
  BOOST_CHECK_THROW(x + ones({3}), Error);
  BOOST_CHECK_THROW(to(x / 0, DType::i64), Error);
  BOOST_CHECK_THROW(unsqueeze(x, 1) * unsqueeze(unsqueeze(x, 1), 1) * x, Error);
  const NanGuard guard;
  CHECK_ERROR(exp(log(-x)), "NaN", "result of log");
}

BOOST_AUTO_TEST_CASE(synchronize_computes_what_is_owed) {
  const Tensor x = exp(ones({1 << 17})), y = x + 1;
  BOOST_TEST(is_owed(y));
  Device::cpu().synchronize();
  BOOST_TEST(!is_owed(y));
  const Tensor points = ones({1000}), pairs = unsqueeze(points, 1) + points;
  BOOST_TEST(mean(pairs).item() == 2);
  BOOST_TEST(passes_of([] { Device::cpu().synchronize(); }).empty());
}

BOOST_AUTO_TEST_CASE(a_new_size_or_number_generates_no_code) {
  const auto step = [](const Shape& shape, double number) {
    const Tensor x = track(randn(shape)), bias = track(randn({shape[1]}));
    grad(mean(tanh(number * (x + bias)) * (x - 0.5) / 0.5), {x, bias});
    return kernels::fused::generated_count();
  };
  const Size known = step({512, 256}, 0.5);
  BOOST_TEST((known > 0) == kernels::fused::generates_code());
  const char* preloaded = std::getenv("LD_PRELOAD");
  if (preloaded != nullptr && mentions(preloaded, {"no_executable_memory"})) BOOST_TEST(known == 0);
  BOOST_TEST(step({1000, 300}, 3) == known);
  BOOST_TEST(step({77, 5000}, -1) == known);
}

BOOST_AUTO_TEST_CASE(more_values_and_leaves_than_there_are_registers) {
  Tensors leaves, terms;
  for (int k = 0; k < 40; ++k) leaves.push_back(randn({1 << 16}));
  const auto tangle = [&] {
    terms.clear();
    for (const Tensor& leaf : leaves) terms.push_back(leaf * leaves[0]);
    Tensor total = terms[0];
    for (std::size_t k = 1; k < 20; ++k)
      total = where(terms[k] < total, total - terms[k], terms[39 - k]);
    terms.clear();
    return total;
  };
  const Tensor fused = tangle();
  const Fusing off(Fusing::never);
  BOOST_TEST(have_same_bits(fused, tangle()));
}

BOOST_AUTO_TEST_SUITE_END()
