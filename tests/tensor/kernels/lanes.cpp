// Each operation of Lanes against its scalar definition, in every lane.

#include <boost/test/unit_test.hpp>
#include <fmt/format.h>

#include <spool/tensor/kernels/simd/folds.hpp>
#include <spool/tensor/kernels/simd/lane_functions.hpp>
#include <spool/tensor/kernels/simd/short_rows.hpp>

using namespace spool::kernels;
using spool::Size;

namespace {

using Floats = std::tuple<float, double>;

template <class T>
using Limits = std::numeric_limits<T>;

/// Zeros, denormals, halves, the ends of the integers and of the range, infinities and NaN.
template <class T>
std::vector<T> hard_values() {
  using L = Limits<T>;
  const T last_fraction = 1 / L::epsilon() - T{0.5};
  std::vector<T> values{0,
                        L::denorm_min(),
                        L::min() / 2,
                        L::min(),
                        T(1e-10),
                        T(0.3),
                        T{0.5},
                        1,
                        T{1.5},
                        T{2.5},
                        7,
                        last_fraction,
                        T(3e9),
                        L::max(),
                        L::infinity(),
                        L::quiet_NaN(),
                        1 + L::epsilon(),
                        T{0.5} - L::epsilon() / 4};
  for (const T value : std::vector(values)) values.push_back(-value);
  return values;
}

/// Zeros must have the same sign. A tolerance is in units of epsilon.
template <class T>
bool agree(T got, T wanted, T tolerance = 0) {
  if (std::isnan(wanted)) return std::isnan(got);
  if (std::signbit(got) != std::signbit(wanted)) return false;
  const T unit = Limits<T>::epsilon() * std::max(std::abs(wanted), Limits<T>::min());
  return got == wanted || (std::isfinite(wanted) && std::abs(got - wanted) <= tolerance * unit);
}

template <class T>
using Binary = T (*)(T, T);

/// Every pair of hard values passes through every lane, between unlike neighbours.
template <class T>
void check_pairs(const char* name, Binary<Lanes<T>> ours, Binary<T> scalar, T tolerance = 0) {
  const std::vector<T> values = hard_values<T>();
  const Size count = std::ssize(values);
  std::string failure;
  for (Size first = 0; first < count * count; ++first) {
    std::array<T, Lanes<T>::width> a, b;
    for (Size i = 0; i < Lanes<T>::width; ++i) {
      a[i] = values[(first + i) % count];
      b[i] = values[(first / count + 5 * i) % count];
    }
    const auto got = ours(Lanes<T>::load(a.data()), Lanes<T>::load(b.data())).to_array();
    for (Size i = 0; i < Lanes<T>::width; ++i) {
      if (agree(got[i], scalar(a[i], b[i]), tolerance)) continue;
      failure = fmt::format("{} at a = {}, b = {} in lane {} is {}, not {}", name, a[i], b[i], i,
                            got[i], scalar(a[i], b[i]));
    }
  }
  BOOST_TEST(failure.empty(), failure);
}

#define CHECK_PAIRS(ours, scalar, tolerance)                                           \
  check_pairs<T>(                                                                      \
      #ours, [](Lanes<T> a, [[maybe_unused]] Lanes<T> b) -> Lanes<T> { return ours; }, \
      [](T a, [[maybe_unused]] T b) -> T { return scalar; }, tolerance)
#define CHECK_OPERATOR(expression) CHECK_PAIRS(expression, expression, 0)
#define CHECK_MASK(expression) CHECK_PAIRS(where(expression, 1, 0), (expression) ? 1 : 0, 0)
#define CHECK_FUNCTION(name, tolerance) CHECK_PAIRS(name(a), std::name(a), tolerance)

/// Distinct whole numbers, whose sums are exact in any order.
template <class T>
std::vector<T> numbers(Size count) {
  std::vector<T> values(count);
  for (Size i = 0; i < count; ++i) values[i] = static_cast<T>((i + 1) * 389 % 4099 - 2000);
  return values;
}

template <class T>
std::vector<T> lanes_of(Lanes<T> x) {
  const auto values = x.to_array();
  return {values.begin(), values.end()};
}

/// The sum of each run of `length` values.
template <class T>
std::vector<T> run_sums(const std::vector<T>& values, Size length) {
  std::vector<T> sums(values.size() / length);
  for (Size i = 0; i < std::ssize(values); ++i) sums[i / length] += values[i];
  return sums;
}

template <class T, std::size_t Count>
std::array<Lanes<T>, Count> vectors_of(const std::vector<T>& values) {
  std::array<Lanes<T>, Count> vectors;
  for (std::size_t k = 0; k < Count; ++k) vectors[k] = Lanes<T>::load(&values[k * Lanes<T>::width]);
  return vectors;
}

constexpr auto larger = [](auto a, auto b) { return maximum(a, b); };

}  // namespace

BOOST_AUTO_TEST_SUITE(lanes)

BOOST_AUTO_TEST_CASE_TEMPLATE(arithmetic_is_that_of_scalars, T, Floats) {
  CHECK_OPERATOR(-a);
  CHECK_OPERATOR(a + b);
  CHECK_OPERATOR(a - b);
  CHECK_OPERATOR(a * b);
  CHECK_OPERATOR(a / b);
  CHECK_PAIRS(fma(a, b, -a), has_fma ? std::fma(a, b, -a) : a * b - a, 0);
  CHECK_PAIRS(each_lane([](double x, double y) { return x - 2 * y; }, a, b),
              static_cast<T>(double{a} - 2 * double{b}), 0);
}

BOOST_AUTO_TEST_CASE_TEMPLATE(a_product_and_its_error_are_exact_together, T, Floats) {
  for (const T a : {T(0.3), T(-13.7), 1 + Limits<T>::epsilon(), 2 - Limits<T>::epsilon()}) {
    const auto x = Lanes<T>::all(a);
    const T error = product_error(x, x, x * x).to_array()[0];
    BOOST_TEST(std::abs(error - std::fma(a, a, -(a * a))) <=
               8 * std::pow(Limits<T>::epsilon() * a, 2));
  }
}

BOOST_AUTO_TEST_CASE_TEMPLATE(masks_choose_lane_by_lane, T, Floats) {
  CHECK_MASK(a == b);
  CHECK_MASK(a < b);
  CHECK_MASK(a <= b);
  CHECK_MASK(a > b);
  CHECK_MASK(a >= b);
  CHECK_MASK((a > 0) & (b > 0));
  CHECK_MASK((a > 0) | (b > 0));
  CHECK_PAIRS(where(isnan(a), b, a), std::isnan(a) ? b : a, 0);
  CHECK_PAIRS(maximum(a, b), std::isnan(a) || a > b ? a : b, 0);
  CHECK_PAIRS(minimum(a, b), std::isnan(a) || a < b ? a : b, 0);
  CHECK_PAIRS(limited(a, 2), std::clamp<T>(a, -2, 2), 0);

  const std::vector<T> values = numbers<T>(Lanes<T>::width);
  const auto x = Lanes<T>::load(values.data());
  for (const T value : values) BOOST_TEST(any(x == value));
  BOOST_TEST(!any(x == 0.5));
}

BOOST_AUTO_TEST_CASE_TEMPLATE(exact_functions_are_those_of_the_c_library, T, Floats) {
  CHECK_FUNCTION(abs, 0);
  CHECK_FUNCTION(sqrt, 0);
  CHECK_FUNCTION(floor, 0);
  CHECK_FUNCTION(ceil, 0);
  CHECK_PAIRS(round(a), std::nearbyint(a), 0);
  CHECK_PAIRS(copysign(a, b), std::copysign(a, b), 0);
  CHECK_PAIRS(sign(a), static_cast<T>((a > 0) - (a < 0)), 0);
}

BOOST_AUTO_TEST_CASE_TEMPLATE(elementary_functions_keep_signs_limits_and_nan, T, Floats) {
  CHECK_FUNCTION(exp, 2);
  CHECK_FUNCTION(expm1, 3);
  CHECK_FUNCTION(log, 2);
  CHECK_FUNCTION(log1p, 2);
  CHECK_FUNCTION(sin, 4);
  CHECK_FUNCTION(cos, 4);
  CHECK_FUNCTION(tan, 4);
  CHECK_FUNCTION(asin, 4);
  CHECK_FUNCTION(acos, 4);
  CHECK_FUNCTION(atan, 4);
  CHECK_FUNCTION(sinh, 4);
  CHECK_FUNCTION(cosh, 4);
  CHECK_FUNCTION(tanh, 4);
  CHECK_FUNCTION(erf, 4);
  CHECK_FUNCTION(erfc, 16);
  CHECK_PAIRS(sigmoid(a), 1 / (1 + std::exp(-a)), 4);
  CHECK_PAIRS(decay(-abs(a)), std::exp(-std::abs(a)), 2);
  CHECK_PAIRS(bell(a), static_cast<T>(std::exp(-0.5L * a * a)), 4);
  CHECK_PAIRS(normal_cdf(a), static_cast<T>(std::erfc(-a / std::sqrt(2.0L)) / 2), 16);
}

BOOST_AUTO_TEST_CASE_TEMPLATE(a_number_fills_every_lane, T, Floats) {
  for (const T value : hard_values<T>()) {
    for (const T lane : Lanes<T>::all(value).to_array()) BOOST_TEST(agree(lane, value));
    for (const T lane : Lanes<T>(double{value}).to_array()) BOOST_TEST(agree(lane, value));
  }
}

BOOST_AUTO_TEST_CASE_TEMPLATE(the_end_of_a_row_holds_each_of_its_last_elements_once, T, Floats) {
  using V = Lanes<T>;
  for (Size count = 1; count <= 3 * V::width; ++count) {
    BOOST_TEST_CONTEXT("a row of " << count) {
      const std::vector<T> row = numbers<T>(count);
      const V last = V::load_last(row.data(), count);
      for (const T lane : last.to_array()) BOOST_TEST(std::ranges::count(row, lane) == 1);

      std::vector<T> fresh = lanes_of(where(V::new_in_last(count), last, 0.5));
      std::erase(fresh, T{0.5});
      BOOST_TEST(fresh == std::vector(row.begin() + (count - 1) / V::width * V::width, row.end()));

      std::vector<T> written(count + 2 * V::width, T{0.5}), wanted = written;
      last.store_last(&written[V::width], count);
      for (Size i = std::max<Size>(count - V::width, 0); i < count; ++i)
        wanted[V::width + i] = row[i];
      BOOST_TEST(written == wanted);
    }
  }
}

BOOST_AUTO_TEST_CASE_TEMPLATE(folds_take_in_every_lane, T, Floats) {
  using V = Lanes<T>;
  const std::vector<T> values = numbers<T>(V::width);
  BOOST_TEST(V::load(values.data()).sum() == run_sums(values, V::width)[0]);
  for (Size lane = 0; lane < V::width; ++lane) {
    for (const T value : hard_values<T>()) {
      std::vector<T> one(V::width, -T{0});
      one[lane] = value;
      BOOST_TEST(agree(V::load(one.data()).sum(), value));
      std::ranges::fill(one, -V::infinity);
      one[lane] = value;
      BOOST_TEST(agree(V::load(one.data()).fold(larger), value));
    }
  }
  for (const Size count : {Size{1}, V::width - 1, V::width, 4 * V::width, 4 * V::width + 1,
                           9 * V::width + 3, Size{1024}, Size{1025}, Size{2050}}) {
    const std::vector<T> row = numbers<T>(count);
    BOOST_TEST(sum_row(std::identity{}, count, row.data()) == run_sums(row, count)[0]);
    BOOST_TEST(fold_row(larger, -V::infinity, std::identity{}, count, row.data()).fold(larger) ==
               std::ranges::max(row));
  }
}

BOOST_AUTO_TEST_CASE_TEMPLATE(sums_of_rows_come_out_in_the_order_of_the_rows, T, Floats) {
  using V = Lanes<T>;
  const std::vector<T> square = numbers<T>(V::width * V::width), two = numbers<T>(2 * V::width);
  BOOST_TEST(lanes_of(V::sums(vectors_of<T, V::width>(square))) == run_sums(square, V::width));
  BOOST_TEST(lanes_of(V::fold_runs(std::plus{}, vectors_of<T, 2>(two))) == run_sums(two, 2));

  const auto [a, b] = vectors_of<T, 2>(two);
  const V backwards = shuffle(a, b, [](Size i) { return 2 * (V::width - i) - 1; });
  for (Size i = 0; i < V::width; ++i)
    BOOST_TEST(backwards.to_array()[i] == two[2 * (V::width - i) - 1]);
}

BOOST_AUTO_TEST_CASE_TEMPLATE(short_rows_go_to_lanes_and_back, T, Floats) {
  using V = Lanes<T>;
  for (Size length = 1; length < V::width; ++length) {
    const std::vector<T> rows = numbers<T>(V::width * length);
    std::vector<T> sums, spread(rows.size());
    with_constant_below<V::width>(length, [&](auto fixed) {
      sums = lanes_of(fold_short_rows<fixed>(std::plus{}, T{0}, rows.data()));
      spread_lanes<fixed>(V::load(rows.data()), spread.data());
    });
    BOOST_TEST(sums == run_sums(rows, length));
    for (Size i = 0; i < std::ssize(rows); ++i) BOOST_TEST(spread[i] == rows[i / length]);
  }
}

BOOST_AUTO_TEST_SUITE_END()
