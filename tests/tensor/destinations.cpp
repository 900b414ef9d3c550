// What is written in place, on whichever device is the default.

#include "support.hpp"

namespace {

const detail::Array* elements_of(const Tensor& x) { return &detail::array_of(x).owner(); }

}  // namespace

BOOST_FIXTURE_TEST_SUITE(destinations, Fixture)

BOOST_AUTO_TEST_CASE(a_sole_owner_is_written_in_place) {
  Tensor x = zeros({5, 3});
  const detail::Array* first = elements_of(x);
  x = with_slice(std::move(x), {1}, tensor({1.0, 2.0, 3.0}));
  x = with_slice(std::move(x), {Slice{3, 5}, 0}, 7);
  BOOST_TEST(elements_of(x) == first);
  BOOST_TEST(same(sum(x, 1), tensor({0.0, 6.0, 0.0, 7.0, 7.0})));

  const Tensor other = x, row = x[1];
  x = with_slice(std::move(x), {1}, 0);
  BOOST_TEST((sum(x).item() == 14 && sum(other).item() == 20 && sum(row).item() == 6));
  x = with_slice(std::move(x), {Slice{2, 4}}, slice(x, 0, 3));
  BOOST_TEST(same(sum(x, 1), tensor({0.0, 0.0, 7.0, 7.0, 7.0})));

  Tensor one = ones({1});
  one = with_slice(std::move(one), {0}, 5);
  BOOST_TEST((one.item() == 5 && ones({1}).item() == 1));
}

BOOST_AUTO_TEST_CASE(a_step_is_taken_in_place) {
  const Parameter w({4}, nn::init::ones);
  optim::SGD sgd({.lr = 1, .momentum = 0.5});
  const Tensor before = w;
  sgd.step(w, backward(sum(w)));
  const detail::Array* first = elements_of(w);
  const Gradients gradients = backward(sum(w));
  sgd.step(w, gradients);
  BOOST_TEST(elements_of(w) == first);
  BOOST_TEST((same(w, full({4}, -1.5)) && same(before, ones({4}))));
}

BOOST_AUTO_TEST_CASE(an_embeddings_gradient_is_a_few_rows) {
  const Parameter table({1000, 2}, nn::init::ones), dense = nn::clone(table);
  const Tensor ids = tensor({7, 900, 7, 3, 7}), weights = reshape(arange(10.0), {5, 2});
  optim::Adam adam({.lr = 0.1});
  for (int step = 0; step < 2; ++step) {
    Gradients sparse = backward(sum(square(embedding(ids, table)) * weights));
    Gradients whole =
        backward(sum(square(matmul(to(one_hot(ids, 1000), DType::f32), dense)) * weights));
    BOOST_TEST(detail::GradientsAccess::items(sparse)[0].gradient.values.numel() == 10);
    BOOST_TEST(close(sparse[table], whole[dense]));
    BOOST_TEST(std::abs(optim::clip_grad_norm(sparse, 1) / optim::clip_grad_norm(whole, 1) - 1) <
               1e-5);
    adam.step(table, sparse);
    adam.step(dense, whole);
  }
  BOOST_TEST(close(table, dense));
}

BOOST_AUTO_TEST_CASE(a_tensor_that_is_filled_in_place_has_its_gradient) {
  const auto filled = [](const Tensor& x) {
    Tensor rows = zeros({3, 2}, x.dtype());
    for (Size t = 0; t < 3; ++t) rows = with_slice(std::move(rows), {t}, sin(x + sum(rows, 0)));
    return with_slice(std::move(rows), {tensor({2, 0, 2}), 1}, cat({x, x[{Slice{1}}]}));
  };
  const Tensor x = randn({2}, DType::f64);
  BOOST_TEST(gradcheck({.order = 2}, filled, x));
  BOOST_TEST(close(slope(filled, x), sum(jacobian(filled, x), {0, 1})));
  BOOST_TEST(close(vmap(filled)(stack({x, -x}))[1], filled(-x)));
}

BOOST_AUTO_TEST_CASE(a_cache_grows_where_it_lies) {
  nn::KVCache cache;
  const auto append = [&](double value) { cache.append(full({2, 1, 3}, value), ones({2, 1, 3})); };
  append(0);
  const Tensor early = cache.keys();
  for (int step = 1; step < 10; ++step) append(step);
  BOOST_TEST(same(cache.keys()[{1, Slice{}, 2}], arange(10.0)));
  BOOST_TEST(same(early, zeros({2, 1, 3})));
  // The reference has no views, so what it shows is always a copy.
  BOOST_TEST((elements_of(cache.keys()) == elements_of(early)) ==
             (default_device() != Device::reference()));
}

BOOST_AUTO_TEST_CASE(a_spare_gradient_is_written_over) {
  const Fusing op_by_op(Fusing::never);
  const detail::Array* arriving = nullptr;
  const Tensor x = track(full({8}, 0.5));
  const Tensor y = record("watched", tanh(tanh(x)), wrt(tanh(tanh(x)), [&](const Tensor& dy) {
                            Tensor own = 2 * dy;
                            arriving = elements_of(own);
                            return own;
                          }));
  const Tensor gradient = backward(sum(y))[x];
  BOOST_TEST(elements_of(gradient) == arriving);
  BOOST_TEST(close(gradient, 2 * (1 - square(tanh(x))) * (1 - square(y))));
}

BOOST_AUTO_TEST_SUITE_END()
