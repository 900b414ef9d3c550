#include <regex>
#include <set>

#include "op_table.hpp"
#include "public_names.hpp"

namespace {

// clang-format off
const std::set<std::string> without_gradient{
    "eq", "ne", "lt", "le", "gt", "ge", "logical_and", "logical_or", "logical_xor", "logical_not",
    "isnan", "isinf", "isfinite", "any", "all", "argmax", "argmin", "one_hot", "searchsorted", "fftfreq", "rfftfreq",
    "nonzero", "unique", "unique_all"};
// clang-format on

}  // namespace

BOOST_FIXTURE_TEST_SUITE(op_gradients, Fixture)

BOOST_AUTO_TEST_CASE(every_op_has_right_first_and_second_derivatives) {
  const Tensor x = randn({3, 3}), y = transpose(randn({3, 3})), p = 0.1 + 0.8 * rand({3, 3});
  for (const OpCheck& op : op_checks) {
    BOOST_TEST_CONTEXT(op.call) { BOOST_TEST(gradcheck({.order = 2}, op.run, x, y, p)); }
  }
}

BOOST_AUTO_TEST_CASE(every_op_has_right_third_derivatives_along_random_directions) {
  const Tensor x = randn({3, 3}), y = randn({3, 3}), p = 0.1 + 0.8 * rand({3, 3});
  for (const OpCheck& op : op_checks) {
    BOOST_TEST_CONTEXT(op.call) {
      BOOST_TEST(gradcheck({.order = 3, .full_jacobian_limit = 0}, op.run, x, y, p));
    }
  }
}

BOOST_AUTO_TEST_CASE(no_op_turns_f32_into_f64) {
  const Tensor x = randn({3, 3}), y = randn({3, 3}), p = 0.1 + 0.8 * rand({3, 3});
  const DefaultDType unrelated(DType::f64);
  for (const OpCheck& op : op_checks) {
    const bool asks_for_f64 = op.call.find("f64") != std::string::npos;
    BOOST_TEST((asks_for_f64 || op.run(x, y, p)[0].dtype() == DType::f32), op.call);
  }
}

BOOST_AUTO_TEST_CASE(every_op_treats_narrow_floats_as_their_values_in_f32) {
  for (const DType dtype : {DType::bf16, DType::f16}) {
    const Tensors narrow{track(to(randn({3, 3}), dtype)),
                         track(transpose(to(randn({3, 3}), dtype))),
                         track(to(0.1 + 0.8 * rand({3, 3}), dtype))};
    Tensors wide;
    for (const Tensor& x : narrow) wide.push_back(track(to(x, DType::f32)));
    for (const OpCheck& op : op_checks) {
      BOOST_TEST_INFO_SCOPE(op.call << " in " << dtype);
      const auto results = [&](const Tensors& inputs) {
        manual_seed(1);
        Tensors all = op.run(inputs[0], inputs[1], inputs[2]);
        const Tensor loss = sum(sin(all[0])) + sum(inputs[0] + inputs[1] + inputs[2]);
        for (const Tensor& gradient : grad(loss, inputs)) all.push_back(gradient);
        return all;
      };
      const Tensors got = results(narrow), wanted = results(wide);
      for (std::size_t i = 0; i < got.size(); ++i) BOOST_TEST(close(got[i], wanted[i]));
      BOOST_TEST(got.back().dtype() == DType::f32);
    }
  }
}

BOOST_AUTO_TEST_CASE(every_public_op_is_checked_here_and_listed_in_the_manual) {
  std::string calls;
  for (const OpCheck& op : op_checks) calls += '(' + op.call;
  const std::string manual = read(source_folder / "docs/reference.md");
  for (const std::string& name : public_ops()) {
    BOOST_TEST((without_gradient.contains(name) ||
                std::regex_search(calls, std::regex("[(:]" + name + "\\("))),
               name << " has no gradient check");
    BOOST_TEST(manual.find('`' + name + '`') != std::string::npos,
               name << " is not in docs/reference.md");
  }
}

BOOST_AUTO_TEST_SUITE_END()
