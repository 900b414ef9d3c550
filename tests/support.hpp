#pragma once

#include <fstream>
#include <numbers>
#include <random>
#include <sstream>

#include <boost/test/unit_test.hpp>

#include <spool/spool.hpp>
#include <spool/tensor/primitives/fusion/pending.hpp>

using namespace spool;
using Tensors = std::vector<Tensor>;

inline constexpr double inf = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

inline Verdict close(const Tensor& actual, const Tensor& expected, double tolerance = 1e-5) {
  return allclose(actual, expected, {.rtol = tolerance, .atol = tolerance / 10, .equal_nan = true});
}

inline Verdict same(const Tensor& actual, const Tensor& expected) {
  return close(actual, expected, 0);
}

inline Verdict mentions(const std::string& text, std::initializer_list<std::string_view> parts) {
  const bool found = std::ranges::all_of(
      parts, [&](std::string_view part) { return text.find(part) != std::string::npos; });
  return {found, "the text is: " + text};
}

inline Verdict throws(const std::function<void()>& body,
                      std::initializer_list<std::string_view> parts) {
  try {
    body();
    default_device().synchronize();
  } catch (const Error& error) {
    return mentions(error.what(), parts);
  }
  return {false, "nothing was thrown"};
}

/// Checks that `expression` throws a spool::Error whose message has each of the other arguments.
#define CHECK_ERROR(expression, ...) \
  BOOST_TEST(throws([&] { static_cast<void>(expression); }, {__VA_ARGS__}))

/// The gradient of `sum(f(x))`.
inline Tensor slope(const TensorFunction& f, const Tensor& at) {
  const Tensor x = track(at);
  return grad(sum(f(x)), x);
}

inline std::string text_of(const auto& value) {
  std::ostringstream stream;
  stream << value;
  return stream.str();
}

inline Verdict same_state(nn::ModuleRef a, nn::ModuleRef b, double tolerance = 0) {
  const io::TensorMap other = nn::state_dict(b);
  for (const auto& [path, value] : nn::state_dict(a)) {
    if (const Verdict verdict = close(value, other.at(path), tolerance); !verdict)
      return {false, path + ": " + verdict.report};
  }
  return {true, ""};
}

/// While it lives, pointwise ops of so many elements are put off, whatever `SPOOL_FUSION` says.
class Fusing {
 public:
  static constexpr Size always = 0, never = std::numeric_limits<Size>::max();

  explicit Fusing(Size fewest) : outer_(detail::fusion::fewest_deferred.exchange(fewest)) {}
  Fusing(const Fusing&) = delete;
  Fusing& operator=(const Fusing&) = delete;
  ~Fusing() { detail::fusion::fewest_deferred = outer_; }

 private:
  Size outer_;
};

/// Gives each test the same random numbers, and a folder of its own.
struct Fixture {
  Fixture() {
    manual_seed(0);
    std::filesystem::create_directories(folder);
  }
  ~Fixture() {
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
  }

  std::filesystem::path write(const std::string& name, const std::string& bytes) const {
    std::ofstream(folder / name, std::ios::binary) << bytes;
    return folder / name;
  }

  static std::string read(const std::filesystem::path& path) {
    return text_of(std::ifstream(path, std::ios::binary).rdbuf());
  }

  std::filesystem::path folder = std::filesystem::temp_directory_path() /
                                 ("spool-test-" + std::to_string(std::random_device()()));
};

/// For tests that choose their devices, or that are about the CPU's memory or kernels.
struct OnCpu : Fixture {
  /// By `SPOOL_DEVICE`.
  const Device chosen = default_device();
  DefaultDevice whatever_the_environment_says{Device::cpu()};
};

struct InDouble : Fixture {
  DefaultDType dtype{DType::f64};
};
