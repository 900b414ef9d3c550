#pragma once

#include <spool/tensor/backends/gpu/gpu.hpp>
#include <spool/tensor/layout/shapes.hpp>

namespace spool::detail::gpu {

/// The dtype in which a kernel holds an element that it has read.
constexpr DType computed_type(DType dtype) {
  return is_floating(dtype) ? widened(dtype) : DType::i64;
}

/// Of a dtype in which kernels compute.
constexpr std::string_view c_type(DType dtype) {
  return dtype == DType::f32 ? "float" : dtype == DType::f64 ? "double" : "long";
}

/// In which a kernel keeps a long sum.
constexpr std::string_view total_type(DType dtype) { return is_floating(dtype) ? "wide" : "ulong"; }

/// A kernel's text. A name, or what `Launch::depends_on` was given, stands for it in the cache, so
/// it is seldom written.
using Body = FunctionRef<std::string()>;

/// A name in that text, as "x" or `{"x", 2}` for "x2".
struct Name {
  Name(const char* its_stem) : stem(its_stem) {}
  Name(const char* its_stem, std::size_t its_number) : stem(its_stem), number(its_number) {}

  std::string text() const { return number ? stem + std::to_string(*number) : stem; }

  const char* stem;
  std::optional<std::uint32_t> number;
};

/// One run of a kernel over the positions of a shape. Sizes, strides and numbers are arguments, so
/// a kernel is compiled only for new dtypes, and for a new count of axes that do not merge.
///
/// Threads walk the positions in the order in which the first operand lies in memory, so that
/// neighbours read neighbours; `item` numbers them. It is a `counter`, which has 32 bits unless the
/// launch needs more. Offsets always have 64.
class Launch {
 public:
  /// With `along`, the kernel is for lines, each of which spans those axes.
  Launch(Gpu& gpu, std::string_view name, const Shape& shape, AxisSet along = {});

  /// The kernel reads this item's element, of `x_type`, as `x(0)`, and one that lies `offset`
  /// further on as `x(offset)`. Element `i` of a line is `x(x_along(i))`. `x` is broadcast.
  Launch& read(Name name, const Tensor& x);
  /// The same, and it writes by `set_x(offset, value)`.
  Launch& write(Name name, const Tensor& x);
  /// An integer `n` that starts at `start`, and grows by `steps` along the axes. On a line, it has
  /// grown by a further `n_along(i)`.
  Launch& ramp(Name name, const Strides& steps, Size start = 0);
  /// The position on one axis.
  Launch& position(Name name, Size axis);
  Launch& number(Name name, Scalar value, DType dtype);
  Launch& integer(Name name, Size value) { return number(name, value, DType::i64); }
  /// A positive counter `d`, with `over_d(n)` and `modulo_d(n)` for `n` from 0 to `largest`. A GPU
  /// has no instruction that divides integers.
  Launch& divisor(Name name, Size value, Size largest);

  /// Tells apart bodies that have one name.
  Launch& depends_on(std::span<const std::byte> bytes);
  Launch& depends_on(char byte) {
    key_.push_back(byte);
    return *this;
  }

  void for_each_element(Body body);
  void for_each_element(std::string_view body) {
    for_each_element([&] { return std::string(body); });
  }
  /// The same for a body whose offsets are all 0, which lets more launches share a kernel.
  void pointwise(Body body);

  /// `lanes` threads of one group share a line of `length` elements, or one of its `parts`, which
  /// goes from `first` to before `last`. This one is `lane`, and the next lane is `spread` threads
  /// on. Those with no line, for which `is_idle` holds, must still meet each barrier.
  void for_each_line(Body body, Size parts = 1);
  /// How many parts would keep the device busy.
  Size useful_parts() const;

 private:
  enum class Role : std::uint8_t { read, written, ramp };

  struct Operand {
    Name name;
    Role role;
    /// Undefined for a ramp.
    Tensor tensor;
    Strides strides;
    Size start;
  };

  struct Number {
    Name name;
    DType dtype;
    Argument value;
  };

  struct Divisor {
    Name name;
    Size value;
  };

  /// Some axes, outermost first, of which neighbours are merged wherever every operand allows it.
  struct Walk {
    Shape sizes;
    /// For each size, the axis that has its stride.
    Axes axes;
    Size count = 1;
  };

  struct Team {
    Size lanes, spread;
  };

  Launch& add(Name name, Role role, const Tensor& x);
  Walk walk(AxisSet axes) const;
  Team team(const Walk& items, const Walk& line) const;
  Access access_to(const Operand& x, const Walk& items) const;
  /// An `int` must also hold the sum of two counters.
  bool needs_long_counters() const { return largest_counter_ >= Size{1} << 30; }
  void run(const Walk& items, const Walk& line, Size threads, std::string_view opening, Body body);
  Routine routine(const Walk& items, const Walk& line, std::string_view opening, Body body) const;

  Gpu& gpu_;
  std::string_view name_;
  Shape shape_;
  AxisSet along_;
  bool is_pointwise_ = false;
  Size largest_counter_ = 0;
  std::basic_string<char, std::char_traits<char>, pool::Allocator<char>> key_;
  pool::Vector<Operand> operands_;
  pool::Vector<Number> numbers_;
  pool::Vector<Divisor> divisors_;
};

/// `x` with one axis held at its first position, for a kernel that finds its own way along it.
Tensor pinned(const Tensor& x, Size axis);

inline Size stride_of(const Tensor& x, Size axis) { return array_of(x).strides()[axis]; }

}  // namespace spool::detail::gpu
