// What happens under `ulimit -v`. The first test must be the first to use OpenBLAS.

#include <numbers>

#include <sys/resource.h>
#include <unistd.h>

#include "support.hpp"

namespace {

constexpr Size mebibyte_of_floats = Size{1} << 18;

/// While it lives, the process can map only this much more.
class Headroom {
 public:
  explicit Headroom(Size mebibytes) {
    getrlimit(RLIMIT_AS, &outer_);
    Size pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    const rlimit limit{static_cast<rlim_t>(pages * getpagesize() + (mebibytes << 20)),
                       outer_.rlim_max};
    setrlimit(RLIMIT_AS, &limit);
  }
  ~Headroom() { setrlimit(RLIMIT_AS, &outer_); }

 private:
  rlimit outer_{};
};

}  // namespace

BOOST_AUTO_TEST_CASE(openblas_without_room_is_an_error_and_no_hang) {
  set_num_threads(1);
  const Tensor a = eye(200) + 1;
  {
    const Headroom little(40);
    CHECK_ERROR(linalg::inv(a), "OpenBLAS", "ulimit -v");
  }
  BOOST_TEST(close(matmul(linalg::inv(a), a), eye(200), 1e-2));
  const Headroom little(40);
  BOOST_TEST(close(matmul(linalg::inv(a), a), eye(200), 1e-2));
}

BOOST_AUTO_TEST_CASE(the_pool_gives_back_before_it_fails) {
  const Headroom some(300);
  Tensors blocks;
  while (blocks.size() < 200) blocks.push_back(zeros({mebibyte_of_floats}));
  blocks.clear();
  BOOST_TEST(sum(ones({200 * mebibyte_of_floats})).item() == 200 * mebibyte_of_floats);
  CHECK_ERROR(ones({400 * mebibyte_of_floats}), "cannot allocate", "ulimit -v");
}

BOOST_AUTO_TEST_CASE(a_thread_that_cannot_start_leaves_its_part_to_the_caller) {
  const Parameter w(zeros({mebibyte_of_floats / 2}));
  optim::SGD sgd({.lr = 1});
  const Gradients gradients = backward(sum(w));
  set_num_threads(4);
  {
    const Headroom less_than_a_stack(3);
    sgd.step(w, gradients);
  }
  set_num_threads(1);
  BOOST_TEST(same(w, -ones_like(w)));
}

BOOST_AUTO_TEST_CASE(a_sparse_step_that_runs_out_of_memory_changes_nothing) {
  const std::vector model{Parameter({3}, nn::init::ones), Parameter({4096, 4096}, nn::init::ones)};
  const Gradients gradients = backward(sum(model[0]) + sum(embedding(arange(4000), model[1])));
  optim::SGD sgd({.lr = 1});
  release_cached_memory();
  {
    const Headroom little(20);
    CHECK_ERROR(sgd.step(model, gradients), "cannot allocate");
  }
  BOOST_TEST(same(model[0], ones({3})));
  BOOST_TEST(amin(model[1]).item() == 1);
}

// The obvious way to compute each of these takes 250 to 800 MiB.
BOOST_AUTO_TEST_CASE(memory_follows_the_inputs_and_the_result) {
  release_cached_memory();
  const Headroom some(80);
  const Tensor points = track(ones({500, 256}));
  BOOST_TEST(amax(backward(sum(cdist(points, zeros({500, 256}), 1)))[points]).item() == 500);
  BOOST_TEST(amax(linalg::solve(2 * eye(300), ones({1000, 300, 1}))).item() == 0.5);
  const distributions::MultivariateNormal normal(zeros({2, 300}), stack({eye(300), eye(300)}));
  BOOST_TEST(close(normal.log_prob(zeros({500, 2, 300})),
                   full({500, 2}, -150 * std::log(2 * std::numbers::pi))));
  const Tensor shared = track(ones({512, 512}));
  BOOST_TEST(amax(backward(sum(matmul(shared, ones({400, 512, 1}))))[shared]).item() == 400);
  BOOST_TEST(amax(einsum("ij,jk,k->i", {ones({8000, 4}), ones({4, 8000}), ones({8000})})).item() ==
             32'000);
  const nn::Embedding table(50'000, 32);
  const auto rows = [&](const Tensor& ids) { return sum(table(ids)); };
  BOOST_TEST(close(per_example_gradients(rows, reshape(arange(256), {64, 4})).norms(),
                   full({64}, std::sqrt(4 * 32))));
}

BOOST_AUTO_TEST_CASE(an_optimizer_forgets_the_models_that_are_gone) {
  release_cached_memory();
  const Headroom some(80);
  const nn::Linear model(512, 512);
  optim::Adam adam;
  for (int task = 0; task < 100; ++task) {
    const nn::Linear passing = nn::clone(model);
    BOOST_CHECK_NO_THROW(adam.step(passing, backward(sum(passing(ones({512}))))));
  }
}
