// Sparse matrices, held to the same ops on dense ones.

#include <zlib.h>

#include "public_names.hpp"
#include "support.hpp"

namespace {

Sparse random_sparse(Size height, Size width, Size entries, DType dtype = DType::f64) {
  return Sparse::from_coordinates(randint(height, {entries}), randint(width, {entries}),
                                  randn({entries}, dtype), {height, width});
}

/// The second difference on a line. Its ends are held at zero, or else free.
Sparse second_difference(Size n, bool is_held) {
  const Tensor all = arange(n), left = arange(n - 1), weights = 1 + rand({n - 1}, DType::f64);
  const Tensor middle =
      pad(weights, {1, 0}, is_held ? 1 : 0) + pad(weights, {0, 1}, is_held ? 1 : 0);
  return Sparse::from_coordinates(cat({all, left, left + 1}), cat({all, left + 1, left}),
                                  cat({middle, -weights, -weights}), {n, n});
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(sparse_matrices, Fixture)

BOOST_AUTO_TEST_CASE(entries_are_put_in_order_and_repeats_add) {
  const Tensor values = track(tensor({1.0, 2.0, 4.0, 8.0}));
  const Sparse a =
      Sparse::from_coordinates(tensor({2, 0, 2, 0}), tensor({1, 3, 1, 0}), values, {3, 4});
  BOOST_TEST(same(a.rows(), tensor({0, 0, 2})));
  BOOST_TEST(same(a.columns(), tensor({0, 3, 1})));
  BOOST_TEST(same(a.values(), tensor({8.0, 2.0, 5.0})));
  BOOST_TEST(
      same(grad(sum(a.values() * tensor({1.0, 2.0, 3.0})), values), tensor({3.0, 2.0, 3.0, 1.0})));
  BOOST_TEST(same(Sparse::from_dense(to_dense(a)).columns(), a.columns()));
  BOOST_TEST(same(transpose(transpose(a)).values(), a.values()));
}

BOOST_AUTO_TEST_CASE(products_match_dense_ones_at_every_width) {
  for (const DType dtype : {DType::f32, DType::f64}) {
    for (const Size width : {0, 1, 2, 3, 7, 16, 17, 45, 64, 131}) {
      BOOST_TEST_INFO_SCOPE(width << " in " << dtype);
      const Sparse a = random_sparse(23, 19, 40, dtype);
      const Tensor x = randn({19, width}, dtype), y = randn({width, 23}, dtype),
                   dense = to_dense(a);
      BOOST_TEST(close(matmul(a, x), matmul(dense, x), 1e-4));
      BOOST_TEST(close(matmul(y, a), matmul(y, dense), 1e-4));
      BOOST_TEST(close(sampled_matmul(a, transpose(y), transpose(x)).values(),
                       matmul(x, y)[{a.columns(), a.rows()}], 1e-4));
    }
  }
  const Sparse a = random_sparse(5, 4, 9);
  for (const Shape& shape : {Shape{4}, Shape{2, 3, 4, 2}}) {
    const Tensor x = randn(shape, DType::f64);
    BOOST_TEST(close(matmul(a, x), matmul(to_dense(a), x), 1e-12));
  }
  BOOST_TEST(same(matmul(random_sparse(3, 4, 0), ones({4})), zeros({3}, DType::f64)));
}

BOOST_AUTO_TEST_CASE(threads_share_uneven_rows_and_a_long_one_keeps_its_digits) {
  const int threads = num_threads();
  const Size n = 200'000;
  const Sparse hub = Sparse::from_coordinates(where(arange(n) % 10 == 0, arange(n) % 700, 300),
                                              arange(n), full({n}, 0.1), {1000, n});
  for (const int count : {1, 3}) {
    set_num_threads(count);
    BOOST_TEST(close(matmul(hub, ones({n, 3})),
                     broadcast_to(unsqueeze(0.1 * bincount(hub.rows(), {}, 1000), 1), {1000, 3})));
  }
  set_num_threads(threads);
}

BOOST_AUTO_TEST_CASE(memory_follows_the_entries) {
  const Size n = 2'000'000'000;
  const Sparse a = Sparse::from_coordinates(tensor({n - 1, Size{5}}), tensor({Size{7}, n - 2}),
                                            tensor({1.0, 2.0}), {n, n});
  BOOST_TEST(same(transpose(a).columns(), tensor({n - 1, Size{5}})));
  CHECK_ERROR(linalg::solve(a, broadcast_to(ones({1}), {n})), "singular", "2 entries");
}

BOOST_AUTO_TEST_CASE(a_solve_matches_the_dense_one) {
  const Sparse line = second_difference(40, true);
  const Tensor dense = to_dense(line), b = randn({40, 3}, DType::f64), turned = flip(dense, 0);
  // Definite, negative, indefinite, with zeros on the diagonal, and in units of all sizes.
  for (const Tensor& matrix : {dense, -dense, dense - 2.5 * eye(40), turned,
                               turned * exp(30 * randn({40, 1}, DType::f64))})
    BOOST_TEST(close(matmul(matrix, linalg::solve(Sparse::from_dense(matrix), matmul(matrix, b))) /
                         amax(abs(matrix), 1, {.keepdim = true}),
                     matmul(matrix, b) / amax(abs(matrix), 1, {.keepdim = true}), 1e-10));
  BOOST_TEST(close(linalg::solve(line, b), linalg::solve(dense, b), 1e-10));
  BOOST_TEST(linalg::solve(line.with_values(to(line.values(), DType::f32)), ones({40})).dtype() ==
             DType::f32);
  BOOST_TEST(all(isnan(linalg::solve(line.with_values(line.values() * inf), b))).item() == 1);
}

BOOST_AUTO_TEST_CASE(a_singular_system_is_refused_even_if_rounding_hides_it) {
  for (const Size n : {3, 100, 20'000})
    CHECK_ERROR(linalg::solve(second_difference(n, false), ones({n})), "singular");
  const Sparse line = second_difference(100, false);
  CHECK_ERROR(linalg::solve(line.with_values(to(line.values(), DType::f32)), ones({100})),
              "singular");
  const Tensor free = to_dense(second_difference(30, false)) * (1 + rand({30, 1}, DType::f64));
  CHECK_ERROR(linalg::solve(Sparse::from_dense(free), ones({30})), "singular");
  CHECK_ERROR(linalg::solve(Sparse::from_dense(tensor({{1.0, 0.0}, {2.0, 0.0}})), ones({2})),
              "singular", "column 1");
  BOOST_TEST(linalg::solve(second_difference(20'000, true), ones({20'000}))[10'000].item() > 1e7);
}

BOOST_AUTO_TEST_CASE(bad_arguments_are_refused) {
  const Sparse a = random_sparse(3, 4, 5);
  CHECK_ERROR(Sparse::from_coordinates(tensor({3}), tensor({0}), ones({1}), {3, 4}), "rows",
              "[0, 3)");
  CHECK_ERROR(Sparse::from_coordinates(tensor({0}), tensor({-1}), ones({1}), {3, 4}), "columns",
              "-1");
  CHECK_ERROR(Sparse::from_coordinates(tensor({0}), tensor({0}), ones({2}), {3, 4}), "[entries]");
  CHECK_ERROR(a.with_values(ones({9})), "[9]", "entries");
  CHECK_ERROR(matmul(a, ones({3, 2})), "[3, 4]", "[3, 2]");
  CHECK_ERROR(sampled_matmul(a, ones({3, 2}), ones({4, 2})), "[4, 2]");
  CHECK_ERROR(linalg::solve(a, ones({3})), "square");
}

BOOST_AUTO_TEST_CASE(dense_ops_can_still_be_passed_as_functions) {
  BOOST_TEST(gradcheck(linalg::solve, randn({3, 3}), randn({3, 2})));
  BOOST_TEST(gradcheck(matmul, randn({3, 3}), randn({3, 2})));
}

BOOST_AUTO_TEST_CASE(what_scipy_wrote_is_read) {
  const Tensor matrix = tensor(
      {{1.5, 0., 0., -2.}, {0., 0., 0., 0.}, {0., 3., 4., 0.}, {5., 0., 0., 0.25}}, DType::f64);
  const auto loaded = [](const std::string& name) {
    return to_dense(Sparse::load(source_folder / "tests/data/sparse" / name));
  };
  for (const char* name : {"csr.npz", "csc.npz", "coo.npz", "dia.npz", "general.mtx"})
    BOOST_TEST(same(loaded(name), matrix), name);
  BOOST_TEST(same(loaded("bsr.npz"), to(matrix, DType::f32)));
  BOOST_TEST(same(loaded("symmetric.mtx"), matrix + transpose(matrix)));
  BOOST_TEST(same(loaded("skew.mtx"), matrix - transpose(matrix)));
  io::save_npz(folder / "plain.npz", {{"x", matrix}});
  CHECK_ERROR(Sparse::load(folder / "plain.npz"), "plain.npz", "save_npz");
}

BOOST_AUTO_TEST_CASE(matrix_market_files_are_read_as_people_write_them) {
  const Tensor matrix = tensor({{1.0, 25.0}, {25.0, 0.0}}, DType::f64);
  const std::string typed =
      "\xEF\xBB\xBF%%MatrixMarket MATRIX Coordinate Real Symmetric\r\n% a note\r\n\r\n  2 2 2\r\n"
      "1\t1  +1.\r\n1 2 2.5D+01 ";
  BOOST_TEST(same(to_dense(Sparse::load(write("typed.mtx", typed))), matrix));
  gzFile zipped = gzopen((folder / "typed.mtx.gz").c_str(), "wb");
  gzputs(zipped, typed.c_str());
  gzclose(zipped);
  BOOST_TEST(same(to_dense(Sparse::load(folder / "typed.mtx.gz")), matrix));
  const auto load = [&](const std::string& kind, const std::string& rest) {
    return Sparse::load(write("a.mtx", "%%MatrixMarket matrix coordinate " + kind + "\r\n" + rest));
  };
  BOOST_TEST(same(load("pattern general", "2 3 1\n2 3\n").values(), ones({1}, DType::f64)));
  CHECK_ERROR(load("real general", "2 2 2\n1 1 1\n"), "a.mtx", "cut short", "1 of 2");
  CHECK_ERROR(load("real general", "2 2 1\n1 1 1\n2 2 1\n"), "line 4", "past the number");
  CHECK_ERROR(load("real general", "2 2 1\n0 1 1\n"), "line 3", "outside 1 to 2");
  CHECK_ERROR(load("real general", "2 2 1\n1 1 1,5\n"), "line 3", "\"1,5\"");
  CHECK_ERROR(load("real symmetric", "2 2 2\n1 2 1\n2 1 1\n"), "line 4", "other triangle");
  CHECK_ERROR(load("complex general", "1 1 1\n1 1 1 1\n"), "complex");
  CHECK_ERROR(Sparse::load(write("b.mtx", "1 2 3\n")), "%%MatrixMarket");
}

BOOST_AUTO_TEST_SUITE_END()
