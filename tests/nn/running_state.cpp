// What a model keeps beside its weights is never lost, mixed up or rounded away.

#include "support.hpp"

BOOST_FIXTURE_TEST_SUITE(running_state, Fixture)

BOOST_AUTO_TEST_CASE(a_narrow_batch_norm_still_learns_its_statistics) {
  const nn::BatchNorm1d norm(1, {.momentum = 0.001});
  nn::freeze(nn::to(norm, DType::bf16));
  for (int step = 0; step < 1000; ++step) norm(tensor({{-2.0}, {0.0}, {2.0}}));
  BOOST_TEST(close(norm.running_var, tensor({4 - 3 * std::pow(0.999, 1000)}), 1e-3));
}

BOOST_AUTO_TEST_CASE(a_value_that_would_become_infinite_is_refused) {
  const nn::Linear narrow(1, 1), wide(1, 1);
  nn::to(narrow, DType::f16);
  wide.weight.assign(tensor({{1e5}}));
  nn::save(wide, folder / "wide");
  CHECK_ERROR(nn::load_state_dict(narrow, nn::state_dict(wide)), "weight", "100000", "f16");
  CHECK_ERROR(nn::load(narrow, folder / "wide"), "weight", "100000", "f16");
  CHECK_ERROR(narrow.weight.assign(wide.weight), "100000", "f16");
  CHECK_ERROR(nn::to(wide, DType::f16), "weight", "100000", "f16");
  BOOST_TEST(wide.bias.dtype() == DType::f32);
  CHECK_ERROR(wide.bias.assign(tensor({1e300}, DType::f64)), "f32");
  narrow.weight.assign(tensor({{65519.0}}));
  BOOST_TEST(narrow.weight.item() == 65504);
}

BOOST_AUTO_TEST_CASE(members_with_their_own_statistics_do_not_run_as_one) {
  const std::vector members{nn::BatchNorm1d(1), nn::BatchNorm1d(1)};
  nn::set_training(members, false);
  BOOST_TEST(nn::stack_parameters(members)[0].shape() == Shape({2, 1}));
  members[1].running_mean.assign(tensor({5.0}));
  CHECK_ERROR(nn::stack_parameters(members), "running_mean");
}

BOOST_AUTO_TEST_CASE(a_cache_that_outlives_a_vmap_is_refused_by_the_next) {
  nn::KVCache cache;
  const auto add = [&](const Tensor& t) {
    cache.append(t, t);
    return sum(cache.keys());
  };
  const Tensor tokens = reshape(tensor({1.0, 2.0}), {2, 1, 1});
  BOOST_TEST(same(vmap(add)(tokens), tensor({1.0, 2.0})));
  CHECK_ERROR(vmap(add)(tokens), "vmap", "earlier call");
}

BOOST_AUTO_TEST_CASE(a_file_of_the_trainable_part_has_the_statistics) {
  const nn::BatchNorm1d trained(1), other = nn::clone(trained);
  for (int step = 0; step < 5; ++step) trained(tensor({{4.0}, {6.0}}));
  nn::save(trained, folder / "part", {.trainable_only = true});
  nn::load(other, folder / "part", {.allow_missing = true});
  BOOST_TEST(same_state(trained, other));
}

BOOST_AUTO_TEST_SUITE_END()
