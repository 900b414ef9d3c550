#include <spool/tensor/dlpack.hpp>
#include <spool/tensor/eigen.hpp>

#include "op_table.hpp"

BOOST_FIXTURE_TEST_SUITE(borrowing, OnCpu)

BOOST_AUTO_TEST_CASE(memory_is_shared_both_ways) {
  std::vector<float> buffer{1, 2, 3, 4, 5, 6};
  const Tensor x = borrow(std::span<const float>(buffer), {2, 3});
  BOOST_TEST(as_span<float>(x).data() == buffer.data());
  buffer[0] = 7;
  const auto turned = as_span<float>(transpose(x) + 0);
  BOOST_TEST(std::ranges::equal(std::span<const float>(turned), std::vector{7, 4, 2, 5, 3, 6}));
  CHECK_ERROR(borrow(buffer, {4}), "6 elements", "[4]");
  CHECK_ERROR(as_span<double>(x), "f64", "f32");
}

BOOST_AUTO_TEST_CASE(the_owner_lives_as_long_as_any_view) {
  auto buffer = std::make_shared<std::vector<double>>(4, 1.0);
  const std::weak_ptr watch = buffer;
  Tensor row = borrow(*buffer, {2, 2}, buffer)[1];
  buffer.reset();
  BOOST_TEST(!watch.expired());
  row = {};
  BOOST_TEST(watch.expired());
}

BOOST_AUTO_TEST_CASE(no_op_writes_to_it_and_only_a_view_follows_it) {
  const Fusing fusing(Fusing::always);
  const Tensors originals{randn({3, 3}), randn({3, 3}), 0.1 + 0.8 * rand({3, 3})};
  const std::vector<float> elements = stack(originals).to_vector<float>();
  for (const OpCheck& op : op_checks) {
    BOOST_TEST_INFO_SCOPE(op.call);
    std::vector<float> buffer = elements;
    const auto lent = [&](Size k) { return borrow(std::span(buffer).subspan(9 * k, 9), {3, 3}); };
    const Generator start = default_generator();
    const Tensors results = op.run(lent(0), lent(1), lent(2));
    BOOST_TEST(buffer == elements);
    std::ranges::fill(buffer, 5);
    default_generator() = start;
    for (std::size_t k = 0;
         const Tensor& expected : op.run(originals[0], originals[1], originals[2])) {
      const Tensor& result = results[k++];
      BOOST_TEST((detail::array_of(result).is_borrowed() || close(result, expected)));
    }
  }
}

BOOST_AUTO_TEST_CASE(training_leaves_it_alone_and_keeps_none_of_it) {
  std::vector<float> buffer{1, 2, 3};
  const Parameter w(borrow(buffer, {3}));
  const Gradients gradients = backward(w + 1, {.seed = borrow(buffer, {3})});
  const Tensor tripled = backward(3 * w, {.seed = borrow(buffer, {3})})[w];
  BOOST_TEST((buffer == std::vector<float>{1, 2, 3}));
  buffer = {0, 0, 0};
  optim::SGD({.lr = 2}).step(w, gradients);
  BOOST_TEST(same(w, -tripled / 3));
  BOOST_TEST((buffer == std::vector<float>{0, 0, 0}));
}

BOOST_AUTO_TEST_CASE(a_change_before_the_backward_pass_never_gives_a_wrong_gradient) {
  std::vector<float> buffer{1, 2, 3, 4};
  std::vector<Size> labels{1, 0};
  const Tensor w = track(ones({2, 2})), x = borrow(buffer, {2, 2});
  const Tensor product = sum(matmul(w, transpose(x))), joint = sum(linalg::solve(x, w)),
               total = sum(w + x), picked = sum(w[0][borrow(labels, {2})] * tensor({1.0, 2.0}));
  BOOST_TEST(same(grad(product, w, {.retain = true})[0], tensor({4.0, 6.0})));
  std::swap(buffer[0], buffer[2]);
  labels = {9, 9};
  CHECK_ERROR(grad(product, w), "matmul", "borrowed memory", "changed");
  CHECK_ERROR(grad(joint, w), "solve", "borrowed memory");
  BOOST_TEST(same(grad(total, w), ones({2, 2})));
  BOOST_TEST(same(grad(picked, w)[0], tensor({2.0, 1.0})));
}

BOOST_AUTO_TEST_CASE(any_other_order_of_the_elements_is_a_change) {
  std::vector<double> buffer{0, 0, 0, 0, 1, 1};
  const Tensor w = track(ones({6}, DType::f64)), x = borrow(buffer, {6});
  const Tensor y = sum(w * x), gradient = grad(w + 1, w, {.seed = x});
  while (std::ranges::next_permutation(buffer).found) {
    CHECK_ERROR(grad(y, w, {.retain = true}), "changed");
    BOOST_TEST(gradient.to_vector<double>() == std::vector<double>({0, 0, 0, 0, 1, 1}));
  }
}

BOOST_AUTO_TEST_CASE(dlpack_goes_both_ways) {
  for (const DType dtype :
       {DType::f32, DType::f64, DType::i64, DType::boolean, DType::bf16, DType::f16}) {
    const Tensor x = transpose(slice(to(randint(2, {4, 3}), dtype), 0, 1));
    DLManagedTensor* managed = to_dlpack(x);
    BOOST_TEST(managed->dl_tensor.strides[1] == 3);
    const Tensor back = from_dlpack(managed);
    BOOST_TEST(same(back, x));
    BOOST_TEST(detail::array_of(back).data == detail::array_of(x).data);
  }
  std::array<std::int32_t, 3> numbers{1, -2, 3};
  std::int64_t size = 3, stride = -1;
  int deletions = 0;
  DLManagedTensor foreign{{numbers.data(), {kDLCPU, 0}, 1, {kDLInt, 32, 1}, &size, &stride, 8},
                          &deletions,
                          [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};
  BOOST_TEST(same(from_dlpack(&foreign), tensor({3, -2, 1})));
  foreign.dl_tensor.device.device_type = kDLCUDA;
  CHECK_ERROR(from_dlpack(&foreign), "CPU");
  BOOST_TEST(deletions == 2);
}

BOOST_AUTO_TEST_CASE(eigen_goes_both_ways_in_either_order) {
  const Tensor expected = tensor({{1.0, 2.0, 3.0}, {4.0, 5.0, 6.0}});
  const Eigen::MatrixXf by_columns = as_eigen<float>(expected);
  const Eigen::Matrix<float, 2, 3, Eigen::RowMajor> by_rows =
      as_eigen<float, Eigen::ColMajor>(expected);
  BOOST_TEST(by_columns(0, 2) == 3);
  BOOST_TEST(by_rows(1, 0) == 4);
  BOOST_TEST(same(borrow(by_columns), expected));
  BOOST_TEST(same(borrow(by_rows.rightCols(2)), slice(expected, 1, 1)));
  BOOST_TEST(same(borrow(by_columns.row(1)), expected[1]));
  BOOST_TEST(as_eigen<float>(borrow(by_columns)).data() == by_columns.data());
  BOOST_TEST(
      same(from_eigen(by_rows * by_columns.transpose()), matmul(expected, transpose(expected))));
  BOOST_TEST(as_eigen<float>(broadcast_to(expected[0], {2, 3})).sum() == 12);
  CHECK_ERROR(as_eigen<float>(ones({1, 1, 1})), "[1, 1, 1]");
}

BOOST_AUTO_TEST_SUITE_END()
