#include <atomic>
#include <latch>

#include <spool/train/loader.hpp>
#include <spool/train/resume.hpp>

#include "support.hpp"

namespace {

struct Labelled {
  Tensor noise, label;
};

Labelled noisy_example(Size index) { return {randn({3}), tensor(index)}; }

}  // namespace

BOOST_FIXTURE_TEST_SUITE(loaders, Fixture)

BOOST_AUTO_TEST_CASE(the_number_of_workers_changes_nothing) {
  const auto dealt = [](int workers) {
    Batches batches(7, 3), plain = batches;
    Loader loader(batches, noisy_example, {.workers = workers});
    const Generator before = default_generator();
    Tensors noise;
    while (batches.epoch() < 3) {
      const Labelled batch = loader.next();
      BOOST_TEST(same(batch.label, plain.next()));
      noise.push_back(batch.noise);
    }
    BOOST_TEST((default_generator() == before));
    return cat(noise);
  };
  const Tensor alone = dealt(0);
  BOOST_TEST(same(dealt(1), alone));
  BOOST_TEST(same(dealt(4), alone));
  BOOST_TEST(unique(alone).numel() == 3 * 7 * 3);
}

BOOST_AUTO_TEST_CASE(a_resumed_run_goes_on_exactly) {
  const nn::Linear model(3, 1);
  optim::SGD sgd;
  for (const bool shuffle : {true, false}) {
    manual_seed(1);
    Batches batches(10, 4, {.shuffle = shuffle});
    Loader loader(batches, noisy_example);
    for (int step = 0; step < 4; ++step) loader.next();
    save_training({.model = model, .optimizer = sgd, .batches = &batches}, folder / "run");

    manual_seed(5);
    Batches restored(10, 4, {.shuffle = shuffle});
    Loader resumed(restored, noisy_example, {.workers = 1});
    load_training({.model = model, .optimizer = sgd, .batches = &restored}, folder / "run");
    for (int step = 0; step < 4; ++step)
      BOOST_TEST(same(resumed.next().noise, loader.next().noise));
  }
}

BOOST_AUTO_TEST_CASE(examples_may_borrow_one_buffer_in_turn) {
  Batches batches(3, 3, {.shuffle = false});
  std::vector<Size> buffer(1);
  const auto example = [&](Size index) {
    buffer[0] = index;
    return borrow(buffer, {});
  };
  BOOST_TEST(same(Loader(batches, example, {.workers = 0}).next(), arange(3)));
}

BOOST_AUTO_TEST_CASE(batches_are_made_before_they_are_asked_for_and_no_further) {
  std::latch all_made(4);
  std::atomic<int> calls = 0;
  Batches batches(100, 1);
  {
    const Loader loader(batches, [&](Size index) {
      if (++calls <= 4) all_made.count_down();
      return tensor(index);
    });
    all_made.wait();
  }
  BOOST_TEST(calls == 4);
  BOOST_TEST(batches.position == 0);
}

BOOST_AUTO_TEST_CASE(a_workers_exception_comes_with_its_batch) {
  Batches batches(8, 2, {.shuffle = false});
  Loader loader(batches, [](Size index) {
    if (index == 3) throw std::out_of_range("no such file");
    return std::tuple(ones({index == 7 ? 2 : 1}), tensor(index));
  });
  loader.next();
  BOOST_CHECK_THROW(loader.next(), std::out_of_range);
  BOOST_TEST(same(std::get<1>(loader.next()), tensor({4, 5})));
  CHECK_ERROR(loader.next(), "[1] in example 6", "[2] in example 7");
}

BOOST_AUTO_TEST_SUITE_END()
