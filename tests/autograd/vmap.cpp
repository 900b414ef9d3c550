#include <spool/autograd/xtensor.hpp>

#include "support.hpp"

namespace {

Tensor stacked_over(const Tensor& xs, const TensorFunction& f) {
  Tensors results;
  for (const Tensor& x : unbind(xs)) results.push_back(f(x));
  return stack(results);
}

/// Reads its elements, forward and back.
Tensor cube(const Tensor& x) {
  return record("cube", map_xtensor([](const auto& a) { return a * a * a; }, x),
                wrt(x, [x](const Tensor& dy) {
                  return map_xtensor([](const auto& d, const auto& a) { return 3 * d * a * a; }, dy,
                                     x);
                }));
}

struct Classifier {
  nn::Embedding embed{9, 4};
  nn::TransformerEncoderLayer block{
      4, 2, {.dim_feedforward = 6, .dropout = 0, .batch_first = true}};
  nn::LSTM lstm{4, 4, {.batch_first = true}};
  nn::Sequential head{nn::Conv2d(1, 2, 2), nn::GroupNorm(1, 2), nn::MaxPool2d(2), nn::Flatten(),
                      nn::Linear(68, 3)};
  SPOOL_FIELDS(embed, block, lstm, head)

  /// Of 70 tokens, which is enough for attention's own op.
  Tensor operator()(const Tensor& ids) const {
    return head(unsqueeze(lstm(block(embed(unsqueeze(ids, 0)))).output, 1))[0];
  }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(vmaps, InDouble)

BOOST_AUTO_TEST_CASE(arguments_and_results_have_their_axes) {
  const Tensor a = randn({3, 5}), b = randn({5, 3}), shared = randn({3});
  const auto f = [](const Tensor& x, const std::pair<Tensor, Tensor>& more, const Tensor& w,
                    int times) {
    return std::tuple(x * more.first + more.second * times, sum(x * w), w);
  };
  for (const Size chunk : {0, 1, 2, 9}) {
    const auto [mixed, dots, same_w] =
        vmap(f, {.in_axes = {-1, 0, unbatched, unbatched}, .out_axis = -1, .chunk_size = chunk})(
            a, std::pair(b, 2 * b), shared, 3);
    BOOST_TEST(close(mixed, a * transpose(b) + 6 * transpose(b)));
    BOOST_TEST(close(dots, matmul(shared, a)));
    BOOST_TEST(same(same_w, broadcast_to(unsqueeze(shared, 1), {3, 5})));
  }
  BOOST_TEST(same(vmap(tanh)(a), tanh(a)));
  BOOST_TEST(vmap(nn::Linear(3, 2))(zeros({0, 3})).shape() == Shape(0, 2));
}

BOOST_AUTO_TEST_CASE(a_scalar_example_is_not_taken_for_the_batch) {
  const Tensor xs = track(tensor({3.0, -1.0, 2.0}));
  for (const TensorFunction& f : std::vector<TensorFunction>{
           [](const Tensor& x) { return softmax(x) * x; },
           [](const Tensor& x) { return cumsum(x, 0); },
           [](const Tensor& x) { return sort(x).values + argmax(x, 0); },
           [](const Tensor& x) { return pow(2, x); },
           [](const Tensor& x) { return logsumexp(x, 0) + mean(x) + log_softmax(x); }}) {
    BOOST_TEST(close(vmap(f)(xs), stacked_over(xs, f)));
    BOOST_TEST(close(grad(sum(vmap(f)(xs)), xs), grad(sum(stacked_over(xs, f)), xs)));
  }
}

BOOST_AUTO_TEST_CASE(each_example_may_have_its_own_indices) {
  const Tensor tables = track(randn({3, 4, 5})), ids = randint(4, {3, 2});
  const auto f = [](const Tensor& table, const Tensor& own) {
    return cat({flatten(table[own]), flatten(index_select(table, 1, own)),
                flatten(with_slice(table, {own, 1}, table[0][0])),
                flatten(index_add(table, 0, own, slice(table, 0, 2))),
                cross_entropy(slice(table, 0, 2), own, {.reduction = Reduction::none})});
  };
  const auto loss = [](const Tensor& y) { return sum(sin(y)); };
  for (const bool shares : {false, true}) {
    const Tensor mapped =
        shares ? vmap(f, {.in_axes = {unbatched, 0}})(tables[0], ids) : vmap(f)(tables, ids);
    const Tensor expected = stack({f(tables[0], ids[0]), f(tables[shares ? 0 : 1], ids[1]),
                                   f(tables[shares ? 0 : 2], ids[2])});
    BOOST_TEST(close(mapped, expected));
    BOOST_TEST(close(grad(loss(mapped), tables), grad(loss(expected), tables)));
  }
  CHECK_ERROR(vmap(f)(tables, ids + 4), "outside [0, 4)");
}

BOOST_AUTO_TEST_CASE(random_ops_draw_anew_unless_asked_to_share) {
  const auto draws = [](const Tensor& x) {
    return Tensors{
        rand({40}),
        randn({40}),
        randint(9, {40}),
        randperm(40),
        dropout(ones({40}), 0.5),
        dropout(x, 0.5),
        bernoulli(full({40}, 0.5)),
        bernoulli(x / 2),
        multinomial(x, 20),
        scaled_dot_product_attention(ones({70, 1}), ones({70, 1}), eye(70), {.dropout = 0.5})};
  };
  for (const Tensor& y : vmap(draws)(ones({2, 40}))) BOOST_TEST(!same(y[0], y[1]));
  for (const Size chunk : {0, 2}) {
    for (const Tensor& y :
         vmap(draws, {.chunk_size = chunk, .share_randomness = true})(ones({3, 40})))
      BOOST_TEST(same(y, stack({y[0], y[0], y[0]})));
  }
  const Tensor nested =
      vmap(vmap([](const Tensor&) { return rand({}); }, {.share_randomness = true}))(ones({2, 2}));
  BOOST_TEST((same(nested[0][0], nested[0][1]) && !same(nested[0], nested[1])));
}

BOOST_AUTO_TEST_CASE(what_cannot_be_batched_names_itself_and_the_way_round) {
  const Tensor xs = randn({4, 3, 2});
  CHECK_ERROR(vmap([](const Tensor& x) { return x * sum(x).item(); })(xs), "item", "4 examples",
              "where()", "looped()");
  CHECK_ERROR(vmap([](const Tensor& x) { return tensor(x.to_vector<float>()); })(xs), "to_vector",
              "looped()");
  CHECK_ERROR(vmap([](const Tensor& x) { return text_of(x), x; })(xs), "printing");
  CHECK_ERROR(vmap([](const Tensor& x) { return x[x > 0]; })(xs), "mask", "where()");
  CHECK_ERROR(vmap(cube)(xs), "map_xtensor", "looped()");
  const nn::BatchNorm1d norm(2), before = nn::clone(norm);
  CHECK_ERROR(vmap(norm)(xs), "assign", "BatchNorm", "set_training");
  BOOST_TEST(same_state(norm, before));
  optim::SGD sgd;
  const Parameter w(ones({2}));
  CHECK_ERROR(vmap([&](const Tensor& x) { return sgd.step(w, backward(sum(w * x))), x; })(xs),
              "update", "outside");

  const auto add = [](const Tensor& a, const Tensor& b) { return a + b; };
  CHECK_ERROR(vmap(add)(xs, ones({5, 2})), "argument 0 is [4, 3, 2], with 4",
              "argument 1 is [5, 2], with 5");
  CHECK_ERROR(vmap(add)(xs, ones({})), "argument 1", "no axis 0", "unbatched");
  CHECK_ERROR(vmap(add, {.in_axes = {0}})(xs, xs), "1 entries", "2 arguments");
  CHECK_ERROR(vmap(add, {.in_axes = {unbatched, unbatched}})(xs, xs), "no argument");
  CHECK_ERROR(vmap(add, {.out_axis = 3})(xs, xs), "[3, 2]", "out_axis");
  BOOST_TEST(rand({2}).to_vector<float>().size() == 2);
}

BOOST_AUTO_TEST_CASE(a_function_that_reads_elements_can_be_looped) {
  const Parameter w(tensor({1.0, 2.0}));
  const Tensor xs = track(randn({2, 3, 2}));
  const auto f = looped([&](const Tensor& x) { return sum(x).item() > 0 ? cube(x * w) : -x; });
  const auto expected = [&](const Tensor& x) { return where(sum(x) > 0, pow(x * w, 3), -x); };
  const auto slopes = [&](const auto& g) {
    return [&](const Tensor& x) { return cat(grad(sum(g(x)), {x, w}, {.allow_unused = true})); };
  };
  const Tensor ys = vmap(vmap(f))(xs), wanted = vmap(vmap(expected))(xs);
  BOOST_TEST(close(ys, wanted));
  const Gradients found = backward(sum(sin(ys))), right = backward(sum(sin(wanted)));
  BOOST_TEST((close(found[xs], right[xs]) && close(found[w], right[w])));
  BOOST_TEST(close(vmap(vmap(slopes(f)))(xs), vmap(vmap(slopes(expected)))(xs)));
  BOOST_TEST(
      gradcheck({.order = 2}, vmap(looped([&](const Tensor& x) { return sin(x * w); })), xs[0]));
  CHECK_ERROR(vmap([](const Tensor& x) {
                return looped([&](const Tensor& own) { return own * x; })(x);
              })(xs),
              "captured");
}

BOOST_AUTO_TEST_CASE(a_looped_function_has_second_derivatives_inside) {
  const TensorFunction f = [](const Tensor& x) { return sum(sin(x) * x[0]); };
  const auto hessians = [](const TensorFunction& g) {
    return vmap([=](const Tensor& x) { return hessian(g, x); });
  };
  const Tensor xs = randn({3, 2});
  BOOST_TEST(close(hessians(looped(f))(xs), hessians(f)(xs)));
}

BOOST_AUTO_TEST_CASE(a_backward_function_can_draw_the_same_numbers_again) {
  const auto masking = [](const Tensor& x) {
    const auto mask = [start = default_generator(), shape = x.shape()] {
      Generator again = start;
      return rand(shape, again);
    };
    return record("mask", detach(x) * mask(),
                  wrt(x, [mask](const Tensor& dy) { return dy * mask(); }));
  };
  const Tensor xs = track(ones({3, 4})), ys = vmap(masking)(xs);
  BOOST_TEST(same(grad(sum(ys), xs, {.retain = true}), ys));
  BOOST_TEST(same(vmap([&](const Tensor& dy) {
                    return grad(ys, xs, {.seed = dy, .retain = true});
                  })(ones({2, 3, 4})),
                  stack({ys, ys})));
}

BOOST_AUTO_TEST_CASE(many_seeds_go_through_long_attention) {
  const Tensor x = track(randn({70, 2})), seeds = randn({3, 70, 2});
  for (const double dropout : {0.0, 0.3}) {
    const Tensor y = scaled_dot_product_attention(x, x, x, {.dropout = dropout});
    const auto pulled = [&](const Tensor& dy) { return grad(y, x, {.seed = dy, .retain = true}); };
    BOOST_TEST(close(vmap(pulled)(seeds), stacked_over(seeds, pulled)));
  }
}

BOOST_AUTO_TEST_CASE(it_composes_with_the_other_transforms_both_ways) {
  const nn::Linear layer(3, 3);
  const TensorFunction f = [&](const Tensor& x) { return tanh(layer(x)) * x; };
  const Tensor xs = randn({4, 3}), v = randn({4, 3});
  BOOST_TEST(
      close(vmap([&](const Tensor& x, const Tensor& d) { return jvp(f, x, d).tangent; })(xs, v),
            jvp(f, xs, v).tangent));
  BOOST_TEST(close(jvp(vmap(f), xs, v).tangent, jvp(f, xs, v).tangent));
  const Cotangents plain = vjp(f, xs).pullback(v), outside = vjp(vmap(f), xs).pullback(v);
  BOOST_TEST(close(vmap([&](const Tensor& x, const Tensor& d) {
                     return vjp(f, x).pullback(d).inputs[0];
                   })(xs, v),
                   plain.inputs[0]));
  BOOST_TEST(close(outside.parameters[layer.weight], plain.parameters[layer.weight]));
  BOOST_TEST(close(jacobian(vmap(f), xs), jacobian(f, xs)));
  BOOST_TEST(
      close(vmap([&](const Tensor& x) { return jacobian(f, x); })(xs)[2], jacobian(f, xs[2])));

  const auto noisy = [&](const Tensor& x) { return dropout(f(x), 0.3); };
  const auto weight_gradient = [&](const TensorFunction& g) {
    manual_seed(2);
    return backward(sum(square(g(xs))))[layer.weight];
  };
  const Tensor expected = weight_gradient(vmap(noisy));
  BOOST_TEST(close(weight_gradient(vmap([&](const Tensor& x) { return checkpoint(noisy, x); })),
                   expected));
  BOOST_TEST(close(weight_gradient([&](const Tensor& all) { return checkpoint(vmap(noisy), all); }),
                   expected));
  manual_seed(2);
  const auto each =
      per_example_gradients([&](const Tensor& x) { return sum(square(checkpoint(noisy, x))); }, xs);
  BOOST_TEST(close(sum(each[layer.weight], 0), expected));
}

BOOST_AUTO_TEST_CASE(the_checks_see_through_it) {
  const nn::Linear layer(3, 3);
  const Tensor xs = randn({4, 3});
  const TensorFunction wrong = [](const Tensor& x) {
    return record("twice", 2 * detach(x), wrt(x, [](const Tensor& dy) { return 3 * dy; }));
  };
  BOOST_TEST(gradcheck({.order = 2},
                       vmap([&](const Tensor& x) { return dropout(tanh(layer(x)), 0.2); }), xs));
  BOOST_TEST(gradcheck(vmap(wrong), xs).op == "twice");
  BOOST_TEST(crosscheck(vmap(layer), xs));
  static_cast<void>(vmap([&](const Tensor& x) {
    BOOST_TEST(gradcheck(layer, x));
    BOOST_TEST(gradcheck(wrong, x).op == "twice");
    return x;
  })(xs));
  const NanGuard guard;
  CHECK_ERROR(vmap(log)(tensor({{1.0, 1.0}, {1.0, -1.0}})), "NaN at [1]", "log");
}

BOOST_AUTO_TEST_CASE(a_gradient_inside_may_be_in_what_is_outside) {
  const Tensor xs = track(tensor({1.0, 2.0}));
  const auto slopes = [&](const Tensor& all) {
    return vmap([&](const Tensor& x) { return grad(pow(x, 3), all, {.create_graph = true}); })(all);
  };
  BOOST_TEST(close(slopes(xs), tensor({{3.0, 0.0}, {0.0, 12.0}})));
  BOOST_TEST(gradcheck({.order = 2}, slopes, xs));
}

BOOST_AUTO_TEST_CASE(a_constant_value_or_gradient_counts_for_each_example) {
  const Tensor w = track(ones({})), xs = tensor({1.0, 2.0, 3.0});
  const auto passing = [&](const Tensor& x) {
    return record("pass", zeros({}), wrt(x * w, [](const Tensor& dy) { return dy; }));
  };
  const auto constant = [&](const Tensor& x) {
    return hook(x * w, [](const Tensor&) { return ones({}); });
  };
  BOOST_TEST(grad(sum(vmap(passing)(xs)), w).item() == 6);
  BOOST_TEST(grad(sum(vmap(constant)(xs)), w).item() == 6);
}

BOOST_AUTO_TEST_CASE(per_example_gradients_are_those_of_a_loop) {
  const Classifier model;
  const Tensor ids = randint(9, {3, 70}), labels = tensor({2, 0, 1}),
               weights = tensor({0.5, -1.0, 2.0});
  const auto loss = [&](const Tensor& x, const Tensor& label) {
    return cross_entropy(model(x), label);
  };
  const auto each = per_example_gradients({.chunk_size = 2}, loss, ids, labels);
  const Gradients together = backward(sum(weights * vmap(loss)(ids, labels))),
                  weighted = each.weighted_sum(weights);
  for (Size i = 0; i < 3; ++i) {
    Gradients own = backward(loss(ids[i], labels[i]));
    BOOST_TEST(close(each.values()[i], loss(ids[i], labels[i])));
    for (const auto& [path, parameter] : nn::named_parameters(model)) {
      BOOST_TEST_INFO_SCOPE(path);
      BOOST_TEST(close(each[parameter][i], own[parameter]));
      BOOST_TEST(close(each.norms(parameter)[i], vector_norm(own[parameter])));
      BOOST_TEST(close(weighted[parameter], together[parameter]));
    }
    BOOST_TEST(close(each.norms()[i], tensor(optim::clip_grad_norm(own, inf))));
  }
  CHECK_ERROR(per_example_gradients(model, ids), "[3]", "scalar");
}

BOOST_AUTO_TEST_CASE(an_ensemble_runs_as_one_module) {
  const std::vector<Classifier> models(3);
  const Tensor ids = randint(9, {70});
  const auto run = [&](const Tensors& parameters) {
    return nn::with_parameters(models[0], parameters)(ids);
  };
  const Tensor all = vmap(run)(nn::stack_parameters(models));
  const Gradients together = backward(sum(square(all)));
  for (Size i = 0; i < 3; ++i) {
    BOOST_TEST(close(all[i], models[i](ids)));
    const Gradients own = backward(sum(square(models[i](ids))));
    for (const Tensor& parameter : nn::parameter_values(models[i]))
      BOOST_TEST(close(together[parameter], own[parameter]));
  }
  const auto tied = [](Size to) {
    const std::vector three{Parameter(ones({2})), Parameter(ones({2})), Parameter(ones({2}))};
    nn::tie(three[to], three[2]);
    return three;
  };
  CHECK_ERROR(nn::stack_parameters(std::vector{tied(0), tied(1)}), "tied");
  CHECK_ERROR(nn::stack_parameters(std::vector{nn::Linear(2, 2), nn::Linear(2, 3)}),
              "stack_parameters", "weight");
}

BOOST_AUTO_TEST_CASE(a_jacobian_is_the_same_by_rows_by_columns_and_by_the_loop) {
  for (const auto& [outputs, inputs] : {std::pair(3, 20), {20, 3}, {1500, 900}}) {
    const Tensor a = randn({outputs, inputs}), x = randn({inputs}), expected = a * 3 * square(x);
    BOOST_TEST(
        close(jacobian([&](const Tensor& at) { return matmul(a, pow(at, 3)); }, x), expected));
    if (inputs < 900)
      BOOST_TEST(
          close(jacobian([&](const Tensor& at) { return matmul(a, cube(at)); }, x), expected));
  }
  const Tensor x = tensor({1.0});
  int calls = 0;
  jacobian([&](const Tensor& at) { return hook(at, [&](const Tensor&) { ++calls; }) * ones({9}); },
           x);
  BOOST_TEST(calls == 9);
  BOOST_TEST(jacobian([](const Tensor& at) { return sum(at) + ones({9}); }, ones({0})).shape() ==
             Shape(9, 0));
  const auto guided = [](const Tensor& at) {
    return record("guided", detach(at), wrt(at, [](const Tensor& dy) { return relu(dy); })) *
           (arange(9.0) - 1);
  };
  BOOST_TEST(same(jacobian(guided, x), unsqueeze(relu(arange(9.0) - 1), 1)));
  const auto clipping = [](const Tensor& at) {
    return 5 *
           record("clip", detach(at), wrt(at, [](const Tensor& dy) { return clamp(dy, -1, 1); })) *
           ones({9});
  };
  BOOST_TEST(same(jacobian(clipping, x), ones({9, 1})));
  const auto tall = [](const Tensor& at) { return sin(outer(at, arange(6.0))); };
  BOOST_TEST(gradcheck([&](const Tensor& at) { return jacobian(tall, at, {.create_graph = true}); },
                       randn({2})));
}

BOOST_AUTO_TEST_CASE(derivatives_take_a_modules_parameters) {
  const nn::Linear layer(3, 2);
  const Tensor x = randn({20, 3}), along = randn({2, 3});
  Gradients direction;
  direction.set(layer.weight, along);
  BOOST_TEST(close(jvp([&] { return layer(x); }, layer, direction).tangent, linear(x, along)));
  const Gradients product = hvp([&] { return sum(square(layer(x))) / 2; }, layer, direction);
  BOOST_TEST(close(product[layer.weight], matmul(transpose(linear(x, along)), x)));
  BOOST_TEST(close(product[layer.bias], sum(linear(x, along), 0)));
  for (const Size rows : {2, 20}) {
    const Tensor some = slice(x, 0, 0, rows);
    const StackedGradients slopes = jacobian([&] { return layer(some); }, layer);
    BOOST_TEST(close(slopes[layer.weight], einsum("jk,il->ijkl", {eye(2), some})));
    BOOST_TEST(close(slopes[layer.bias], broadcast_to(eye(2), {rows, 2, 2})));
  }
  CHECK_ERROR(jvp([&] { return layer(x); }, layer, Gradients()), "direction");
}

BOOST_AUTO_TEST_CASE(per_example_rows_of_an_embedding_are_those_of_a_loop) {
  const nn::Embedding table(50, 3);
  const Tensor ids = tensor({{4, 9, 4}, {0, 9, 49}}), weights = tensor({2.0, -1.0});
  const auto loss = [&](const Tensor& own) { return sum(sin(table(own))); };
  const Tensor expected =
      stack({backward(loss(ids[0]))[table.weight], backward(loss(ids[1]))[table.weight]});
  for (const Size chunk_size : {0, 1}) {
    const StackedGradients each = per_example_gradients({.chunk_size = chunk_size}, loss, ids);
    BOOST_TEST(close(each[table.weight], expected));
    BOOST_TEST(close(each.norms(), vector_norm(flatten(expected, 1), 2, 1)));
    BOOST_TEST(close(each.weighted_sum(weights)[table.weight], 2 * expected[0] - expected[1]));
  }
}

BOOST_AUTO_TEST_SUITE_END()
