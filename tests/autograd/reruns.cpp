// A function that `checkpoint` runs again must behave as it would have on the plain tape.

#include "support.hpp"

BOOST_FIXTURE_TEST_SUITE(reruns, Fixture)

BOOST_AUTO_TEST_CASE(a_mask_does_not_hide_a_changed_result) {
  for (const Tensor& mask : {tensor({-1e9, 0.0, 0.0, 0.0}), tensor({-1e9, -1e9, -inf, 0.0})}) {
    for (const double later : {100.0, 1.01}) {
      double scale = 1;
      const Tensor x = track(ones({4}));
      const Tensor y = checkpoint([&](const Tensor& z) { return scale * z + mask; }, x);
      scale = later;
      CHECK_ERROR(backward(y[3]), "another result");
    }
  }
}

BOOST_AUTO_TEST_CASE(another_thread_count_or_a_packed_weight_is_no_change) {
  const int threads = num_threads();
  const nn::Linear layer(300, 400);
  for (const Size rows : {3, 7, 200}) {
    const Tensor x = randn({rows, 300});
    set_num_threads(1);
    const Tensor loss = sum(checkpoint(layer, x));
    for (int use = 0; use < 5; ++use) layer(x);
    set_num_threads(3);
    BOOST_TEST(close(backward(loss)[layer.weight][0], sum(x, 0), 1e-3));
  }
  set_num_threads(threads);
}

BOOST_AUTO_TEST_CASE(a_parameter_keeps_its_gradient_after_it_is_assigned) {
  const Parameter w(tensor(2.0));
  const auto f = [&](const Tensor& z) {
    const Tensor y = w * z;
    w.assign(clamp(w, -5, 5));
    return y * w;
  };
  BOOST_TEST(backward(f(tensor(3.0)))[w].item() == 12);
  BOOST_TEST(backward(checkpoint(f, tensor(3.0)))[w].item() == 12);
  BOOST_TEST(gradcheck(f, tensor(3.0)));
}

BOOST_AUTO_TEST_CASE(an_offset_or_a_mostly_masked_result_hides_no_change) {
  for (const DType dtype : {DType::f32, DType::f64}) {
    for (const Tensor& offset : {tensor(1e6), where(arange(8) > 0, -1e9, 0.0)}) {
      double scale = 1;
      const Tensor y = checkpoint([&](const Tensor& z) { return z * scale + offset; },
                                  track(full({8}, 2, dtype)));
      scale = 100;
      CHECK_ERROR(backward(sum(y)), "another result");
    }
  }
}

BOOST_AUTO_TEST_CASE(grad_in_one_result_counts_the_way_through_another) {
  const auto f = [](const Tensor& z) {
    const Tensor a = 2 * z;
    return std::tuple(square(a), a, a);
  };
  const Tensor x = track(tensor(3.0));
  const auto [b, a, again] = checkpoint(f, x);
  BOOST_TEST(grad(b, a, {.retain = true}).item() == 12);
  BOOST_TEST(grad(b + a + again, a, {.retain = true}).item() == 14);
  BOOST_TEST(grad(grad(b, a, {.create_graph = true}), x, {.retain = true}).item() == 4);
  CHECK_ERROR(grad(a, b, {.retain = true}), "does not depend");
  BOOST_TEST(same(stack(grad(a + b, {a, x})), tensor({13.0, 26.0})));
}

BOOST_AUTO_TEST_CASE(an_embedding_has_the_same_gradient_by_every_route) {
  const nn::Embedding embed(1000, 3);
  const Tensor ids = tensor({5, 900, 5});
  const Tensor expected = backward(sum(embed(ids)))[embed.weight];
  BOOST_TEST(same(backward(sum(checkpoint(embed, ids)))[embed.weight], expected));
  BOOST_TEST(same(vjp(embed, ids).pullback(ones({3, 3})).parameters[embed.weight], expected));
}

BOOST_AUTO_TEST_CASE(a_change_that_leaves_the_result_as_it_was_is_found) {
  for (const Size size : {4, 4000}) {
    const Tensor x = track(zeros({size}));
    Tensor scale = full({size}, 2.0), mask = arange(size) > 0;
    Size place = 1;
    Generator own(1);
    const Tensors results{
        checkpoint([&](const Tensor& z) { return z[place]; }, x),
        checkpoint([&](const Tensor& z) { return z * to(one_hot(tensor(place), size), z.dtype()); },
                   x),
        checkpoint([&](const Tensor& z) { return z * scale; }, x),
        checkpoint([&](const Tensor& z) { return where(mask, z, 0); }, x),
        checkpoint([&](const Tensor& z) { return z * randn({size}, own); }, x)};
    scale = full({size}, 5.0);
    mask = !mask;
    place = 2;
    for (const Tensor& y : results) CHECK_ERROR(backward(sum(y)), "other values");
  }
}

BOOST_AUTO_TEST_CASE(what_no_result_depends_on_may_change) {
  const Tensor x = track(ones({2}));
  Tensor total = zeros({});
  const auto f = [&](const Tensor& z) {
    total = detach(total + sum(z));
    return 3 * z;
  };
  BOOST_TEST(same(backward(sum(checkpoint(f, x)))[x], full({2}, 3.0)));
}

BOOST_AUTO_TEST_CASE(a_derivative_of_a_checkpoint_that_reads_a_parameter_passes_gradcheck) {
  const Parameter w(tensor({0.5}));
  const auto f = [&](const Tensor& x) {
    return tanh(checkpoint([&](const Tensor& z) { return z * w; }, x));
  };
  BOOST_TEST(gradcheck([&](const Tensor& x) { return jacobian(f, x); }, tensor({1.0})));
}

BOOST_AUTO_TEST_SUITE_END()
