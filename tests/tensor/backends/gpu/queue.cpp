// What comes of running behind the program, in memory of its own.

#include <future>
#include <thread>

#include <sys/wait.h>
#include <unistd.h>

#include "on_gpu.hpp"
#include "tangle.hpp"

namespace {

constexpr Size mebibyte = 1 << 20;

Tensor mebibytes(Size count, Device device) {
  const DefaultDevice there(device);
  return ones({count, mebibyte / 4});
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(queue, OnGpu)

BOOST_AUTO_TEST_CASE(a_bad_value_is_an_error_at_the_next_read_and_then_no_more) {
  const Tensor table = track(put(ones({4, 3}))), wild = put(tensor({1, 1 << 30}));
  const Gradients spoilt = backward(sum(embedding(wild, table)));
  CHECK_ERROR(sum(table).item(), "embedding", "1073741824", "[0, 4)", "after the op had returned");
  BOOST_TEST(sum(table).item() == 12);
  const Gradients of_labels = backward(cross_entropy(table, put(tensor({0, 3, 1, 1}))));
  CHECK_ERROR(chosen.synchronize(), "label 3");
  BOOST_TEST(same(of_labels[table][1], zeros({3})));
  CHECK_ERROR(cross_entropy(table, put(tensor({0, -100, -2, 1}))).item(), "cross_entropy",
              "label -2", "[0, 3)");
  CHECK_ERROR((to(put(tensor({1.0, 1e30})), DType::i64), chosen.synchronize()), "1e+30", "i64");
  CHECK_ERROR(sum(bernoulli(put(tensor({0.5, 1.5}, DType::f64)))).item(), "bernoulli", "1.5");
}

BOOST_AUTO_TEST_CASE(no_step_is_taken_on_the_gradient_of_a_bad_label) {
  const nn::Linear model(2, 3), before = nn::clone(model);
  nn::to(model, chosen);
  optim::SGD sgd;
  CHECK_ERROR(sgd.step(model, backward(cross_entropy(model(ones({2, 2})), put(tensor({0, 7}))))),
              "label 7");
  BOOST_TEST(same_state(nn::to(model, Device::cpu()), before));
}

BOOST_AUTO_TEST_CASE(a_bad_index_is_an_error_for_those_who_made_or_use_its_result) {
  const Tensor x = put(ones({3})), spoilt = index_select(x, 0, put(tensor({7})));
  const auto elsewhere = [](const Tensor& y) {
    return std::async(std::launch::async, [&] { return sum(y).item(); }).get();
  };
  BOOST_TEST(elsewhere(x) == 3);
  CHECK_ERROR(elsewhere(spoilt), "index_select", "7");
  CHECK_ERROR(chosen.synchronize(), "index_select", "7");
}

BOOST_AUTO_TEST_CASE(a_nan_logit_is_an_error_at_the_next_read) {
  const Tensor logits = put(tensor({0.0, not_a_number, 1.0}));
  CHECK_ERROR(distributions::Categorical::from_logits(logits).sample({}).item(), "Categorical");
}

BOOST_AUTO_TEST_CASE(the_child_of_a_fork_does_not_wait_for_the_queue) {
  Tensor x = mebibytes(16, chosen);
  for (int step = 0; step < 20; ++step) x = x + 1;
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    std::exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  BOOST_TEST(status == 0);
  BOOST_TEST(amax(x).item() == 21);
}

BOOST_AUTO_TEST_CASE(a_tensor_above_the_largest_block_is_told_the_limit) {
  const Device small = variant([](auto& limits) { limits.largest_block = 4 * mebibyte; });
  CHECK_ERROR(mebibytes(5, small), "5 MiB", "4 MiB in one");
}

BOOST_AUTO_TEST_CASE(an_upload_keeps_the_value_that_it_was_given) {
  const Parameter weight(zeros({1 << 16}));
  optim::SGD sgd({.lr = 1});
  Tensors copies;
  for (int step = 0; step < 50; ++step) {
    copies.push_back(put(detach(weight)));
    sgd.step(weight, backward(-sum(weight)));
  }
  BOOST_TEST(same(mean(stack(copies), 1), to(arange(50), DType::f32)));
}

BOOST_AUTO_TEST_CASE(kept_memory_is_given_back_before_an_allocation_fails) {
  const Device small = variant([](auto& limits) { limits.memory = 16 * mebibyte; });
  for (const Size size : {9, 10, 11, 12}) BOOST_TEST(amin(mebibytes(size, small)).item() == 1);
  release_cached_memory();
  const auto before = chosen.statistics().reserved_bytes;
  mebibytes(8, chosen);
  BOOST_TEST(chosen.statistics().reserved_bytes == before + 8 * mebibyte);
  release_cached_memory();
  BOOST_TEST(chosen.statistics().reserved_bytes == before);
}

BOOST_AUTO_TEST_CASE(the_program_goes_on_after_running_out_of_memory) {
  const Device small = variant([](auto& limits) { limits.memory = 16 * mebibyte; });
  const Parameter weight(mebibytes(5, small));
  optim::Adam adam;
  CHECK_ERROR(mebibytes(14, small), "variant", "out of memory");
  CHECK_ERROR(adam.step(weight, backward(sum(square(weight)))), "out of memory");
  BOOST_TEST(mean(weight * weight).item() == 1);
  // Here the driver itself has to refuse.
  const Device boundless =
      variant([](auto& limits) { limits.memory = limits.largest_block = SIZE_MAX; });
  CHECK_ERROR(mebibytes(Size{1} << 24, boundless), "out of memory");
  BOOST_TEST(mean(mebibytes(1, boundless)).item() == 1);
}

BOOST_AUTO_TEST_CASE(a_view_can_be_read_from_a_full_device) {
  const Tensor x = mebibytes(12, variant([](auto& limits) { limits.memory = 16 * mebibyte; }));
  BOOST_TEST(sum(to(transpose(x), Device::cpu())).item() == 3 * mebibyte);
  const Tensor rest = mebibytes(3, x.device());
  CHECK_ERROR(to(slice(flatten(x), 0, 0, {}, 5), Device::cpu()), "out of memory");
}

BOOST_AUTO_TEST_CASE(work_is_not_done_twice_when_a_marker_finds_no_memory) {
  static int markers = 0;
  const Device device = watched(offer().is_gpu, {.before_marker = [] {
                                  if (++markers % 3 == 0) throw std::bad_alloc();
                                }});
  const Tensor rows = track(to(ones({200, 2}), device));
  Tensor total = sum(rows[0]);
  for (Size k = 1; k < 200; ++k) total = total + sum(rows[k]);
  BOOST_TEST(same(grad(total, rows), ones({200, 2})));
}

BOOST_AUTO_TEST_CASE(a_gradient_of_many_slices_is_not_copied_for_each) {
  static Size threads = 0;
  const Device device = watched(false, {.before_launch = [](Size count) { threads += count; }});
  const Tensor rows = track(to(ones({100, 1024}), device));
  Tensors sums;
  for (Size k = 0; k < 100; ++k) sums.push_back(sum(rows[k]));
  const Tensor total = sum(stack(sums));
  threads = 0;
  BOOST_TEST(same(grad(total, rows), ones({100, 1024})));
  BOOST_TEST(threads < 5 * rows.numel());
}

BOOST_AUTO_TEST_CASE(threads_share_a_device) {
  const Tensor weight = track(put(eye(8)));
  std::array<double, 4> totals{};
  {
    std::vector<std::jthread> threads;
    threads.reserve(4);
    for (int k = 0; k < 4; ++k) {
      threads.emplace_back([&, k] {
        for (int turn = 0; turn < 100; ++turn)
          totals[k] += sum(grad(sum(matmul(full({2, 8}, k), weight)), weight)).item();
      });
    }
  }
  for (int k = 0; k < 4; ++k) BOOST_TEST(totals[k] == 100 * 128 * k);
}

BOOST_AUTO_TEST_CASE(the_profiler_shows_the_devices_own_time) {
  const Tensor x = put(ones({1 << 20}));
  std::ostringstream table;
  {
    const Profiler profiler(table);
    transpose(unsqueeze(exp(x), 0))[0];
    for (const Profiler::Row& row : profiler.rows())
      BOOST_TEST((row.device_seconds > 0) == (row.op == "(fused) exp"));
  }
  BOOST_TEST(mentions(table.str(), {"device ms", "exp"}));
}

BOOST_AUTO_TEST_CASE(a_step_of_a_layer_written_in_ops_takes_six_launches) {
  const Shape shape{256, 4096};
  const Tensors on_cpu{randn(shape), randn({4096}), randn(shape)};
  const auto step = [](const Tensors& inputs) {
    const Tensor x = track(inputs[0]), bias = track(inputs[1]), z = x + bias;
    const Tensor y = 0.5 * z * (1 + tanh(0.7978845608 * (z + 0.044715 * z * z * z)));
    const Tensor loss = mean(square(y - inputs[2]));
    Tensors results = grad(loss, {x, bias});
    results.push_back(detach(loss));
    x.device().synchronize();
    return results;
  };
  const Tensors inputs{put(on_cpu[0]), put(on_cpu[1]), put(on_cpu[2])};
  step(inputs);
  const auto before = chosen.statistics().launches;
  const Tensors results = step(inputs), expected = step(on_cpu);
  BOOST_TEST(chosen.statistics().launches - before <= 6);
  for (std::size_t k = 0; k < 3; ++k)
    BOOST_TEST(allclose(to(results[k], Device::cpu()), expected[k], {.rtol = 1e-4, .atol = 1e-9}));
}

BOOST_AUTO_TEST_CASE(fused_random_graphs_agree_with_the_cpu) {
  const Device few_arguments = variant([](auto& limits) { limits.most_arguments = 48; });
  for (unsigned seed = 1; seed <= 2; ++seed) {
    const Tangle graph(seed, {{50, 37, 41}, DType::f32});
    BOOST_TEST(all_agree(graph.derivatives_on(seed == 1 ? chosen : few_arguments, false),
                         graph.derivatives_on(Device::cpu(), false), 1e-3));
  }
}

BOOST_AUTO_TEST_SUITE_END()
