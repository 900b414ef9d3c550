// Every op of the table under vmap, against a loop over the examples.

#include "op_table.hpp"

namespace {

constexpr Size examples = 2;

/// `x`, `y` and `p` with these leading axes, or without if their bit in `varying` is not set.
Tensors operands(const Shape& leading, int varying) {
  Tensors all;
  for (int k = 0; k < 3; ++k) {
    Shape shape = (varying >> k & 1) != 0 ? leading : Shape();
    shape.push_back(3);
    shape.push_back(3);
    all.push_back(track(k < 2 ? randn(shape, DType::f64) : 0.1 + 0.8 * rand(shape, DType::f64)));
  }
  return all;
}

using Function = std::function<Tensors(const Tensor&, const Tensor&, const Tensor&)>;

Function mapped(const Function& f, int varying) {
  VmapOptions options{.share_randomness = true};
  for (int k = 0; k < 3; ++k)
    options.in_axes.push_back((varying >> k & 1) != 0 ? std::optional<Size>(0) : unbatched);
  return vmap(f, options);
}

Function in_a_loop(const Function& f, int varying) {
  return [=](const Tensor& x, const Tensor& y, const Tensor& p) {
    const Generator start = default_generator();
    std::vector<Tensors> results;
    for (Size i = 0; i < examples; ++i) {
      default_generator() = start;
      const auto own = [&](const Tensor& all, int k) {
        return (varying >> k & 1) != 0 ? all[i] : all;
      };
      results.push_back(f(own(x, 0), own(y, 1), own(p, 2)));
    }
    Tensors stacks;
    for (std::size_t k = 0; k < results[0].size(); ++k)
      stacks.push_back(stack({results[0][k], results[1][k]}));
    return stacks;
  };
}

/// The results of `f`, and then their gradients.
Function with_gradients(const Function& f, bool create_graph = false) {
  return [=](const Tensor& x, const Tensor& y, const Tensor& p) {
    Tensors results = f(x, y, p);
    Tensor loss = 0 * sum(x);
    for (const Tensor& result : results) {
      // Squares do not see the arbitrary signs of a factorisation's vectors.
      if (result.tracked())
        loss += sum(square(result) * reshape(cos(arange(result.numel()) + 0.5), result.shape()));
    }
    for (const Tensor& gradient :
         grad(loss, {x, y, p}, {.create_graph = create_graph, .allow_unused = true}))
      results.push_back(gradient);
    return results;
  };
}

/// Calls `check(the op, which operands vary)`.
void for_each_op(std::initializer_list<int> choices,
                 const std::function<void(const Function&, int)>& check) {
  for (const OpCheck& op : op_checks) {
    for (const int varying : choices) {
      BOOST_TEST_INFO_SCOPE(op.call << ", with operands " << varying << " batched");
      if (op.call.starts_with("masked_select") && (varying & 4) != 0) {
        const Tensors in = operands({examples}, varying);
        CHECK_ERROR(mapped(op.run, varying)(in[0], in[1], in[2]), "masked_select", "where()");
      } else {
        const Verdict failure = throws([&] { check(op.run, varying); }, {});
        BOOST_TEST(!failure, failure.report);
      }
    }
  }
}

void check_alike(const Function& actual, const Function& expected, const Tensors& in) {
  manual_seed(1);
  const Tensors wanted = expected(in[0], in[1], in[2]);
  manual_seed(1);
  for (std::size_t k = 0; const Tensor& result : actual(in[0], in[1], in[2])) {
    BOOST_TEST_INFO("result " << k);
    BOOST_TEST(allclose(result, wanted.at(k++), {.rtol = 1e-7, .atol = 1e-9}));
  }
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(vmap_ops, Fixture)

BOOST_AUTO_TEST_CASE(values_and_gradients_from_outside) {
  for_each_op({1, 2, 3, 4, 5, 6, 7}, [](const Function& f, int varying) {
    check_alike(with_gradients(mapped(f, varying)), with_gradients(in_a_loop(f, varying)),
                operands({examples}, varying));
  });
}

BOOST_AUTO_TEST_CASE(gradients_of_each_example) {
  for_each_op({1, 2, 4, 7}, [](const Function& f, int varying) {
    check_alike(mapped(with_gradients(f), varying), in_a_loop(with_gradients(f), varying),
                operands({examples}, varying));
  });
}

BOOST_AUTO_TEST_CASE(second_derivatives_either_way_round) {
  for_each_op({1, 6}, [](const Function& f, int varying) {
    const Tensors in = operands({examples}, varying);
    check_alike(with_gradients(with_gradients(mapped(f, varying), true)),
                with_gradients(with_gradients(in_a_loop(f, varying), true)), in);
    check_alike(with_gradients(mapped(with_gradients(f, true), varying)),
                with_gradients(in_a_loop(with_gradients(f, true), varying)), in);
  });
}

BOOST_AUTO_TEST_CASE(nested_with_other_operands_at_each_level) {
  for_each_op({1, 6}, [](const Function& f, int varying) {
    const int outer = ~varying & 3;
    const Tensors in = operands({examples}, varying | outer);
    check_alike(with_gradients(mapped(mapped(f, varying), outer)),
                with_gradients(in_a_loop(in_a_loop(f, varying), outer)), in);
  });
}

BOOST_AUTO_TEST_CASE(many_seeds_through_one_graph) {
  for_each_op({0}, [](const Function& f, int /*varying*/) {
    const Tensors in = operands({}, 0);
    const Tensor y = f(in[0], in[1], in[2])[0];
    if (!y.tracked()) return;
    const Function pullback = [&](const Tensor& size, const Tensor& /*unused*/,
                                  const Tensor& /*unused*/) {
      const Tensor seed = sin(size[0][0] * reshape(1 + arange(y.numel()), y.shape()));
      return grad(y, in, {.seed = seed, .retain = true, .allow_unused = true});
    };
    check_alike(mapped(pullback, 1), in_a_loop(pullback, 1), operands({examples}, 1));
  });
}

BOOST_AUTO_TEST_SUITE_END()
