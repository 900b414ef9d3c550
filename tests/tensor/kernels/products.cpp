// Every kernel of a product against plain loops, on a fixed grid with both sides of each size at
// which one takes another path. The elements are small whole numbers, so results are exact.

#include <boost/test/unit_test.hpp>
#include <fmt/format.h>

#include <spool/autograd/ops/products.hpp>
#include <spool/autograd/ops/views.hpp>
#include <spool/autograd/parameter.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/kernels/caches.hpp>
#include <spool/tensor/kernels/products/blas.hpp>
#include <spool/tensor/kernels/products/matmul.hpp>
#include <spool/tensor/kernels/products/row_product.hpp>
#include <spool/tensor/kernels/products/tiles.hpp>
#include <spool/tensor/threads.hpp>

using namespace spool;
using namespace spool::kernels;

namespace {

using Floats = std::tuple<float, double>;
using Sizes = std::vector<Size>;

enum class Layout : std::uint8_t { rows, rows_apart, columns, columns_apart, scattered };
enum class Start : std::uint8_t { none, for_each_column, for_each_row, result };

const std::vector<Layout> all_layouts{Layout::rows, Layout::rows_apart, Layout::columns,
                                      Layout::columns_apart, Layout::scattered};

/// A row-major matrix of numbers from -7 to 7, in no pattern that a mistake could follow.
template <class T>
std::vector<T> numbers(Size count, std::uint32_t seed) {
  std::vector<T> values(count);
  for (T& value : values)
    value = static_cast<T>(((seed = seed * 1664525 + 1013904223) >> 16) % 15) - 7;
  return values;
}

/// A matrix in some layout, with NaN in its gaps.
template <class T>
struct Stored {
  Stored(const std::vector<T>& values, Size rows, Size columns, Layout layout) {
    const auto apart = [](Size length) { return divide_up(length + 1, 256) * 256; };
    switch (layout) {
      case Layout::rows: matrix = {nullptr, rows, columns, columns, 1}; break;
      case Layout::rows_apart: matrix = {nullptr, rows, columns, apart(columns), 1}; break;
      case Layout::columns: matrix = {nullptr, rows, columns, 1, rows}; break;
      case Layout::columns_apart: matrix = {nullptr, rows, columns, 1, apart(rows)}; break;
      case Layout::scattered: matrix = {nullptr, rows, columns, 2 * columns + 1, 2};
    }
    const auto place = [&](Size i) {
      return i / columns * matrix.row_stride + i % columns * matrix.column_stride;
    };
    memory.assign(values.empty() ? 1 : place(rows * columns - 1) + 1,
                  std::numeric_limits<T>::quiet_NaN());
    for (Size i = 0; i < rows * columns; ++i) memory[place(i)] = values[i];
    matrix.data = memory.data();
  }

  std::vector<T> memory;
  Matrix<const T> matrix;
};

template <class T>
struct Problem {
  Problem(Size rows, Size depth, Size columns) : m(rows), k(depth), n(columns) {
    for (Size i = 0; i < m; ++i) {
      for (Size p = 0; p < k; ++p) {
        for (Size j = 0; j < n; ++j) product[i * n + j] += a[i * k + p] * b[p * n + j];
      }
    }
  }

  /// Whether `kernel` gives the product, and leaves alone what lies between the result's rows.
  bool is_solved(void (*kernel)(const Product<T>&), const Stored<T>& left, const Stored<T>& right,
                 Start start) const {
    std::vector<T> result = old;
    Product<T> job{left.matrix, right.matrix, {result.data(), m, n, n + 1}};
    if (start == Start::for_each_column) job.start = {old.data(), m, n, 0, 1};
    if (start == Start::for_each_row) job.start = {old.data(), m, n, 1, 0};
    if (start == Start::result) job = job.accumulating();
    std::vector<T> wanted = old;
    for (Size i = 0; i < m; ++i) {
      for (Size j = 0; j < n; ++j)
        wanted[i * (n + 1) + j] =
            product[i * n + j] + (start == Start::none ? 0 : *job.start.at(i, j));
    }
    kernel(job);
    return result == wanted;
  }

  Size m, k, n;
  std::vector<T> a = numbers<T>(m * k, 1), b = numbers<T>(k * n, 2),
                 old = numbers<T>(m * (n + 1), 3);
  std::vector<T> product = std::vector<T>(m * n);
};

template <class T>
const std::vector<std::pair<const char*, void (*)(const Product<T>&)>> each_kernel{
    {"tiles", [](const Product<T>& p) { multiply_with_tiles<T>(p, nullptr); }},
    {"tiles on packed panels",
     [](const Product<T>& p) {
       std::vector<T> panels(p.b.rows * padded<T>(p.b.columns) + 1, Lanes<T>::infinity);
       pack_panels(p.b, panels.data());
       multiply_with_tiles(p, panels.data());
     }},
    {"the row kernel",
     [](const Product<T>& p) { suits_row_kernel(p) ? multiply_row(p) : multiply(p); }},
    {"BLAS", [](const Product<T>& p) {
       p.a.columns > 0 && suits_blas(p) ? multiply_with_blas(p) : multiply(p);
     }}};

template <class T>
void check_grid(const Sizes& ms, const Sizes& ks, const Sizes& ns,
                const std::vector<Layout>& layouts = all_layouts,
                const std::vector<Start>& starts = {Start::none, Start::for_each_column,
                                                    Start::for_each_row, Start::result}) {
  const auto first_failure = [&](const Problem<T>& p) -> std::string {
    for (const Layout a_layout : layouts) {
      for (const Layout b_layout : layouts) {
        const Stored<T> a(p.a, p.m, p.k, a_layout), b(p.b, p.k, p.n, b_layout);
        for (const auto& [name, kernel] : each_kernel<T>) {
          for (const Start start : starts) {
            if (p.is_solved(kernel, a, b, start)) continue;
            return fmt::format("{}: [{}, {}] x [{}, {}] in layouts {} and {}, from start {}", name,
                               p.m, p.k, p.k, p.n, int(a_layout), int(b_layout), int(start));
          }
        }
      }
    }
    return {};
  };
  for (const Size m : ms) {
    for (const Size k : ks) {
      for (const Size n : ns) BOOST_TEST_REQUIRE(first_failure({m, k, n}) == "");
    }
  }
}

/// Each size with its two neighbours.
Sizes around(const Sizes& sizes) {
  Sizes all;
  for (const Size size : sizes) all.insert(all.end(), {size - 1, size, size + 1});
  return all;
}

template <class T>
constexpr Size width = Lanes<T>::width;

}  // namespace

BOOST_AUTO_TEST_SUITE(products)

BOOST_AUTO_TEST_CASE_TEMPLATE(every_tile_and_every_tail_is_right, T, Floats) {
  constexpr Size w = width<T>;
  check_grid<T>(around({2, 5, 8, 12, 18, 24, 48}), {3}, around({w, 2 * w, 3 * w, 4 * w, 9 * w}));
}

BOOST_AUTO_TEST_CASE_TEMPLATE(every_depth_is_right, T, Floats) {
  constexpr Size w = width<T>;
  check_grid<T>({1, 2, w + 1}, around({1, w, 2 * w, block_depth, 2 * block_depth}),
                {1, 2, w + 1, panel_width<T> + w});
}

BOOST_AUTO_TEST_CASE_TEMPLATE(one_row_or_one_column_is_right, T, Floats) {
  constexpr Size w = width<T>;
  Sizes lengths = around({2, 21 * w});
  for (Size vectors = 1; vectors <= 11; ++vectors)
    lengths.insert(lengths.end(), {vectors * w - 1, vectors * w, vectors * w + 1});
  check_grid<T>({1}, {1, 3, w, 2 * w + 3}, lengths);
  check_grid<T>(lengths, {1, 3, w, 2 * w + 3}, {1});
  check_grid<T>({1}, {1024, 1025}, {1, 3});
}

BOOST_AUTO_TEST_CASE_TEMPLATE(long_columns_are_right_as_streams, T, Floats) {
  constexpr Size w = width<T>;
  const std::vector layouts{Layout::rows, Layout::columns_apart};
  check_grid<T>({1, 3}, around({256}), around({w, 2 * w, 3 * w, 4 * w, 7 * w}), layouts);
  check_grid<T>({1}, {1024 * w, 1024 * w + 1}, {3 * w + 1}, layouts, {Start::for_each_column});
}

BOOST_AUTO_TEST_CASE_TEMPLATE(products_of_several_blocks_are_right, T, Floats) {
  const Size depth = block_depth + 10, layer_bytes = depth / 2 * sizeof(T);
  const std::vector layouts{Layout::rows, Layout::columns_apart};
  check_grid<T>({12, 13, 32, 33}, {depth},
                {caches().first_level / layer_bytes + 3 * panel_width<T>}, all_layouts,
                {Start::for_each_column});
  check_grid<T>({33, 319, 320}, {depth},
                {caches().second_level / 2 / layer_bytes + 3 * panel_width<T>}, layouts,
                {Start::result});
}

BOOST_AUTO_TEST_CASE_TEMPLATE(ops_share_products_out_and_keep_packed_weights, T, Floats) {
  const int threads = num_threads();
  for (const Size m : {1, 2, 64, 65, 95, 96}) {
    for (const auto& [k, n] :
         {std::pair<Size, Size>{16, 16}, {64, 128}, {64, 129}, {300, 601}, {601, 90}}) {
      const Problem<T> problem(m, k, n);
      const Tensor x = tensor(problem.a, {m, k}), b = tensor(problem.b, {k, n});
      for (const int count : {1, 3}) {
        set_num_threads(count);
        const Parameter by_columns(b), by_rows(tensor(transpose(b).to_vector<T>(), {n, k}));
        // A weight is packed at its third use, and found packed at its fourth.
        for (int use = 0; use < 4; ++use) {
          BOOST_TEST_INFO_SCOPE(fmt::format("{} x {} x {} on {} threads", m, k, n, count));
          BOOST_TEST(matmul(x, by_columns).to_vector<T>() == problem.product);
          BOOST_TEST(linear(x, by_rows).to_vector<T>() == problem.product);
        }
      }
    }
  }
  set_num_threads(threads);
}

BOOST_AUTO_TEST_CASE(blas_is_not_trusted_on_narrower_vectors_than_ours) {
  for (const char* core : {"Prescott", "Nehalem", "Sandybridge", "Unknown", "ARMV8"})
    BOOST_TEST(blas_vector_bytes(core) == 16);
  for (const char* core : {"Haswell", "Zen", "ZEN"}) BOOST_TEST(blas_vector_bytes(core) == 32);
  for (const char* core : {"SkylakeX", "Cooperlake"}) BOOST_TEST(blas_vector_bytes(core) == 64);
  BOOST_TEST(!is_for_blas(4096, 4096, 4096, vector_bytes / 2));
  BOOST_TEST(is_for_blas(4096, 4096, 4096, 2 * vector_bytes));
  BOOST_TEST(!is_for_blas(4, 4096, 4096, 2 * vector_bytes));
}

BOOST_AUTO_TEST_SUITE_END()
