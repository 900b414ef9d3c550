#include <future>
#include <latch>
#include <thread>

#include <pthread.h>

#include "tangle.hpp"

namespace {

void on_a_small_stack(std::function<void()> body) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 1 << 20);
  pthread_t thread{};
  const auto start = [](void* function) -> void* {
    return (*static_cast<std::function<void()>*>(function))(), nullptr;
  };
  BOOST_REQUIRE(pthread_create(&thread, &attributes, start, &body) == 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

/// Its graph is swept, and more are made, after main has returned and the thread's pool has gone.
struct UsedAtExit {
  Tensor x, y;
  ~UsedAtExit() {
    if (x.defined() && backward(sum(y * ones({3})))[x].item() != 6) std::abort();
  }
} used_at_exit;

}  // namespace

BOOST_FIXTURE_TEST_SUITE(threads, Fixture)

BOOST_AUTO_TEST_CASE(a_million_op_chain_is_swept_and_dropped_on_a_small_stack) {
  const Size before = tape::size();
  double gradient = 0;
  on_a_small_stack([&] {
    const Tensor x = track(ones({})), one = track(ones({}));
    for (const bool sweeps : {true, false}) {
      Tensor y = x;
      for (int i = 0; i < 1'000'000; ++i) y /= one;  // Each closure captures the link before it.
      if (sweeps) gradient = backward(y)[one].item();
    }
  });
  BOOST_TEST(gradient == -1e6);
  BOOST_TEST(tape::size() == before);
}

BOOST_AUTO_TEST_CASE(eight_threads_share_one_model) {
  const nn::Sequential model{nn::Embedding(50, 64), nn::GeluLayer(64, 600, {.normalize = true}),
                             nn::Linear(600, 4)};
  const Parameter weight = model.layers[1].as<nn::GeluLayer>().weight;
  const auto gradient = [&](Size batch) {
    return backward(sum(square(model(arange(batch)))))[weight];
  };
  std::array<Tensor, 8> results;
  {
    std::vector<std::jthread> workers;
    workers.reserve(8);
    for (Size i = 0; i < 8; ++i) {
      workers.emplace_back([&, i] {
        for (int round = 0; round < 3; ++round) results[i] = gradient(5 * i + 2);
      });
    }
  }
  for (Size i = 0; i < 8; ++i) BOOST_TEST(same(results[i], gradient(5 * i + 2)));
}

BOOST_AUTO_TEST_CASE(of_two_threads_that_sweep_one_op_the_second_is_refused) {
  for (int round = 0; round < 100; ++round) {
    const Tensor x = track(tensor({3.0})), cube = x * x * x;
    std::atomic<int> right = 0, refused = 0;
    std::latch start(2);
    const auto run = [&] {
      const Tensor loss = sum(2 * cube);
      start.arrive_and_wait();
      try {
        right += backward(loss)[x].item() == 54 ? 1 : 0;
      } catch (const Error& error) {
        if (mentions(error.what(), {"already swept"})) ++refused;
      }
    };
    {
      const std::jthread first(run), second(run);
    }
    BOOST_TEST(right == 1);
    BOOST_TEST(refused == 1);
  }
}

BOOST_AUTO_TEST_CASE(a_sweep_may_stop_at_an_op_that_another_thread_is_freeing) {
  const Tensor a = track(tensor({2.0})), b = track(tensor({3.0}));
  std::latch half_freed(1), stopped(1);
  std::shared_ptr<int> pause(nullptr, [&](int*) { half_freed.count_down(), stopped.wait(); });
  const Tensor product = record(
      "product", detach(a) * detach(b),
      wrt(a, [b = detach(b)](const Tensor& dy) { return dy * b; }),
      wrt(b, [a = detach(a), pause = std::move(pause)](const Tensor& dy) { return dy * a; }));
  const Tensor loss = sum(square(product));
  const std::jthread freeing([&] { backward(sum(product)); });
  half_freed.wait();
  const Tensor slope = grad(loss, product, {.create_graph = true});
  stopped.count_down();
  BOOST_TEST(slope.item() == 12);
}

BOOST_AUTO_TEST_CASE(threads_may_train_one_batch_norm) {
  const nn::BatchNorm1d norm(1, {.momentum = 1});
  const auto run = [&] {
    for (int step = 0; step < 300; ++step) backward(sum(norm(tensor({{1.0}, {3.0}}))));
  };
  {
    const std::jthread first(run), second(run), third(run);
  }
  BOOST_TEST(norm.running_mean.item() == 2);
}

BOOST_AUTO_TEST_CASE(a_graph_outlives_the_thread_that_made_it) {
  Tensor x, y;
  std::jthread([&] {
    thread_local UsedAtExit used_at_thread_exit;
    for (UsedAtExit* holder : {&used_at_exit, &used_at_thread_exit})
      holder->y = 2 * (holder->x = track(ones({})));
    y = sum(exp(x = track(zeros({100}))));
  }).join();
  BOOST_TEST(same(backward(y)[x], ones({100})));
  std::jthread([graph = std::move(y)] {}).join();
}

BOOST_AUTO_TEST_CASE(no_grad_and_generators_belong_to_their_thread) {
  const NoGrad no_grad;
  Tensor drawn;
  std::jthread([&] { drawn = track(ones({4})) * rand({4}); }).join();
  BOOST_TEST(drawn.tracked());
  BOOST_TEST(!same(drawn, rand({4})));
}

BOOST_AUTO_TEST_CASE(a_seeded_run_repeats_bit_for_bit) {
  const auto run = [](int count) {
    const int outer = num_threads();
    set_num_threads(count);
    manual_seed(3);
    const Tensor x = randn({16, 4, 36, 36});
    const nn::Sequential model{nn::Conv2d(4, 4, 3), nn::Dropout(0.2), nn::MaxPool2d(2),
                               nn::Flatten(), nn::Linear(1156, 64)};
    optim::Adam adam;
    for (int step = 0; step < 2; ++step) adam.step(model, backward(mean(square(model(x)))));
    set_num_threads(outer);
    return std::pair(x, model);
  };
  const auto alone = run(1), shared = run(3);
  BOOST_TEST(same(alone.first, shared.first));
  BOOST_TEST(same_state(shared.second, run(3).second));
  CHECK_ERROR(set_num_threads(0), "outside");
}

BOOST_AUTO_TEST_CASE(an_error_on_a_worker_reaches_the_caller) {
  CHECK_ERROR(to(cat({zeros({200'000}), tensor({inf})}), DType::i64), "inf");
  BOOST_TEST(sum(ones({200'000}) + 1).item() == 400'000);
}

BOOST_AUTO_TEST_CASE(cached_memory_can_be_released_while_another_thread_uses_packed_weights) {
  const nn::Linear layer(300, 200);
  const Tensor x = randn({16, 300}), expected = layer(x);
  std::atomic<bool> is_done = false;
  bool all_close = true;
  std::thread user([&] {
    for (int use = 0; use < 200; ++use) all_close &= bool(close(layer(x), expected, 1e-4));
    is_done = true;
  });
  while (!is_done) {
    release_cached_memory();
    sum(ones({1 << 18}));
  }
  user.join();
  BOOST_TEST(all_close);
}

BOOST_AUTO_TEST_CASE(short_threads_hand_their_free_blocks_on) {
  Tensors results(400);
  for (std::size_t first = 0; first < results.size(); first += 4) {
    std::vector<std::jthread> workers;
    for (std::size_t i = first; i < first + 4; ++i)
      workers.emplace_back([&results, i] { results[i] = linalg::det(full({1, 1}, i)); });
  }
  release_cached_memory();
  BOOST_TEST(close(stack(results), arange(400.0)));
}

BOOST_AUTO_TEST_CASE(new_threads_follow_the_seed_and_differ) {
  const auto on_new_threads = [](std::uint64_t seed) {
    manual_seed(seed);
    const auto draw = [] { return std::async(std::launch::async, [] { return rand({4}); }).get(); };
    return Tensors{draw(), draw(), rand({4})};
  };
  const Tensors first = on_new_threads(1);
  BOOST_TEST(same(stack(first), stack(on_new_threads(1))));
  BOOST_TEST(!same(first[0], on_new_threads(2)[0]));
  BOOST_TEST((!same(first[0], first[1]) && !same(first[0], first[2])));
}

BOOST_AUTO_TEST_CASE(threads_that_share_a_batch_norm_lose_no_step) {
  const nn::BatchNorm1d norm(256, {.momentum = 1e-5, .dtype = DType::f64});
  std::array<std::jthread, 4> all;
  for (std::jthread& thread : all) {
    thread = std::jthread([&] {
      for (int step = 0; step < 200; ++step) norm(ones({2, 256}, DType::f64));
    });
  }
  all = {};
  BOOST_TEST(norm.num_batches_tracked.item() == 800);
  BOOST_TEST(close(norm.running_mean, full({256}, 1 - std::pow(1 - 1e-5, 800), DType::f64), 1e-9));
}

BOOST_FIXTURE_TEST_CASE(threads_share_pending_tensors_and_build_on_them, OnCpu) {
  const Fusing at_every_size(Fusing::always);
  for (unsigned seed = 0; seed < 60; ++seed) {
    // Small ones leave the threads planning at the same time, and large ones running.
    const Tangle graph(seed, {seed < 3 ? Shape{260, 270} : Shape{6, 20}});
    const Tensors shared = graph(graph.leaves);
    std::latch start(4);
    const auto work = [&] {
      start.arrive_and_wait();
      Tensors results;
      for (const Tensor& x : shared) results.push_back(cat({x, x * 2 - mean(x)}));
      for (const Tensor& x : graph.derivatives_on(Device::cpu(), false)) results.push_back(x);
      return results;
    };
    std::array<std::future<Tensors>, 4> futures;
    for (auto& future : futures) future = std::async(std::launch::async, work);
    std::array<Tensors, 4> all;
    std::ranges::transform(futures, all.begin(), &std::future<Tensors>::get);
    const Fusing off(Fusing::never);
    Tensors expected;
    for (const Tensor& x : graph(graph.leaves)) expected.push_back(cat({x, x * 2 - mean(x)}));
    for (const Tensor& x : graph.derivatives_on(Device::cpu(), false)) expected.push_back(x);
    for (const Tensors& results : all) BOOST_TEST(all_agree(results, expected, 1e-10));
  }
}

BOOST_AUTO_TEST_SUITE_END()
