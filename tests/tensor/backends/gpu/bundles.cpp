// Small launches that share a kernel.

#include "on_gpu.hpp"

namespace {

Tensor chain(Tensor x, int links) {
  for (int link = 0; link < links; ++link) x = 0.5 * x + 1;
  return x;
}

/// Each reads what the op before it wrote: in the same thread, in another one, or in another group.
const std::vector<Tensor (*)(const Tensor&)> square_to_square{
    [](const Tensor& x) { return tanh(x); },
    [](const Tensor& x) { return x * 0.9 + 0.1; },
    [](const Tensor& x) { return x - 0.5 * transpose(x); },
    [](const Tensor& x) { return x + x[-1]; },
    [](const Tensor& x) { return x - mean(x, 0); },
    [](const Tensor& x) { return softmax(x); },
    [](const Tensor& x) { return 0.1 * cumsum(x, 1); },
    [](const Tensor& x) { return to(to(x, DType::f16), DType::f32); },
    [](const Tensor& x) {
      const Tensor flat = flatten(x);
      const Tensor rest = slice(flat, 0, 1, {}) * slice(flat, 0, 0, -1);
      return reshape(cat({rest, slice(flat, 0, 0, 1)}), x.shape());
    }};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(bundles, OnGpu)

BOOST_AUTO_TEST_CASE(a_run_of_small_ops_is_one_launch_once_it_has_recurred) {
  static int launches = 0;
  const Device device = watched(true, {.before_launch = [](Size) { ++launches; }});
  const Tensor x = to(zeros({3000}), device);
  for (int turn = 0; turn < 4; ++turn) {
    launches = 0;
    BOOST_TEST(same(chain(x, 4), full({3000}, 1.875)));
    if (turn == 0) BOOST_TEST(launches >= 8);
  }
  BOOST_TEST(launches == 1);
}

BOOST_AUTO_TEST_CASE(random_programs_give_the_same_bits_as_launch_by_launch) {
  static int bundles = 0;
  const Device apart = watched(false);
  const Device together = watched(true, {.before_compiling = [](const std::string& name) {
                                    bundles += name == "spool_bundle" ? 1 : 0;
                                  }});
  // A real GPU compiles fast enough for more.
  for (int seed = 0; seed < (offer().is_gpu ? 60 : 6); ++seed) {
    BOOST_TEST_INFO_SCOPE("seed " << seed);
    manual_seed(seed);
    const Size side = seed % 3 == 0 ? 7 : 70;
    const Tensor start = randn({side, side});
    const auto program = randint(std::ssize(square_to_square), {4}).to_vector<Size>();
    const auto results = [&](Device device) {
      const Tensor x = track(to(start, device));
      Tensor y = x;
      for (const Size op : program) y = square_to_square[op](y);
      return to(stack({detach(y), grad(sum(y * y), x)}), Device::cpu());
    };
    const Tensor expected = results(apart);
    for (int turn = 0; turn < 4; ++turn) BOOST_TEST(same(results(together), expected));
  }
  BOOST_TEST(bundles >= 6);
}

BOOST_AUTO_TEST_CASE(a_late_lack_of_memory_loses_no_work_and_repeats_none) {
  static int launches = 0;
  const Watchers short_of_memory{.before_launch =
                                     [](Size) {
                                       if (++launches % 30 == 0) throw std::bad_alloc();
                                     },
                                 .before_compiling =
                                     [](const std::string& name) {
                                       if (name == "spool_bundle") throw std::bad_alloc();
                                     }};
  const Tensor rows = track(to(ones({60, 2}), watched(true, short_of_memory)));
  Tensor total = sum(rows[0]);
  for (Size k = 1; k < 60; ++k) total = total + sum(rows[k]);
  BOOST_TEST(total.item() == 120);
  BOOST_TEST(same(grad(total, rows), ones({60, 2})));
}

BOOST_AUTO_TEST_CASE(a_bundle_that_the_driver_refuses_goes_call_by_call) {
  static std::string latest;
  static int refusals = 0;
  const auto refuse_bundle = [] {
    if (std::exchange(latest, {}) != "spool_bundle") return;
    ++refusals;
    throw gpu::DriverFailure("too large");
  };
  const Watchers at_compiling{.before_compiling = [=](const std::string& name) {
    latest = name;
    refuse_bundle();
  }};
  const Watchers at_launching{.before_launch = [=](Size) { refuse_bundle(); },
                              .before_compiling = [](const std::string& name) { latest = name; }};
  for (const Watchers& watchers : {at_compiling, at_launching}) {
    refusals = 0;
    const Tensor x = to(zeros({3000}), watched(true, watchers));
    for (int turn = 0; turn < 8; ++turn) BOOST_TEST(same(chain(x, 4), full({3000}, 1.875)));
    BOOST_TEST(refusals == 1);
  }
}

BOOST_AUTO_TEST_CASE(a_failure_of_earlier_work_is_not_taken_for_a_refusal) {
  static bool has_failed = false;
  const Watchers failing{.before_marker = [] {
    if (std::exchange(has_failed, false)) throw gpu::DriverFailure("earlier work failed");
  }};
  const Tensor x = to(zeros({3000}), watched(true, failing));
  const auto turns = [&](int count) {
    for (int turn = 0; turn < count; ++turn) chain(x, 4).to_vector<float>();
  };
  turns(8);
  has_failed = true;
  BOOST_CHECK_THROW(turns(200), Error);
  BOOST_TEST(same(chain(x, 4), full({3000}, 1.875)));
}

BOOST_AUTO_TEST_CASE(a_kernel_that_the_driver_refuses_fails_its_own_op_alone) {
  static bool refuses = false;
  const Tensor x = to(zeros({8}), watched(true, {.before_launch = [](Size) {
                                            if (refuses) throw gpu::DriverFailure("too large");
                                          }}));
  refuses = true;
  CHECK_ERROR(exp(x), "too large");
  refuses = false;
  BOOST_TEST(same(x + 1, ones({8})));
}

BOOST_AUTO_TEST_CASE(memory_that_waiting_calls_use_outlives_its_release) {
  const Device device = watched(true);
  const Tensor y = chain(to(zeros({3000}), device), 4);
  backend_of(device).allocator().release();
  BOOST_TEST(same(y, full({3000}, 1.875)));
}

BOOST_AUTO_TEST_SUITE_END()
