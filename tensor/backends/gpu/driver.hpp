#pragma once

#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

#include <spool/tensor/dtype.hpp>
#include <spool/tensor/shape.hpp>

/// All that a plug-in in drivers/ must do. It may use no symbol of libspool.
namespace spool::detail::gpu {

/// What a plug-in throws in place of an Error, which it cannot make.
struct DriverFailure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A block on the device. No queued work may be using it when it is destroyed.
struct Memory {
  virtual ~Memory() = default;
};

struct Kernel {
  virtual ~Kernel() = default;
  /// Of one that was compiled: what `Driver::load` takes. It may be empty.
  virtual std::string binary() const = 0;
};

/// A place in the queue, which is reached when all before it has run.
struct Marker {
  virtual ~Marker() = default;
  virtual bool is_reached() const = 0;
  virtual void wait() const = 0;
  /// Both have been reached.
  virtual double seconds_since(const Marker& earlier) const = 0;
};

using Argument = std::variant<const Memory*, Size, float, double>;

/// Evenly spaced matrices. All distances are in elements.
struct Matrices {
  const Memory* memory;
  Size start;
  /// Whether a column's elements are neighbours, and not a row's.
  bool is_transposed;
  /// From one row, or column, to the next: no less than its length.
  Size leading;
  /// From one matrix to the next. It may be 0.
  Size spacing;
};

/// `count` products of `[m, k]` and `[k, n]`, in f32 or f64. No size is 0.
struct Product {
  DType dtype;
  Size count, m, k, n;
  /// The result is not transposed.
  Matrices a, b, result;
  bool accumulates;
  bool allows_tf32, allows_bf16;
};

/// One device's queue, which runs work in order. Calls come from any thread, but one at a time.
/// A failure is a `std::bad_alloc` if memory ran out and nothing was queued, and otherwise a
/// `DriverFailure`.
class Driver {
 public:
  virtual ~Driver() = default;

  virtual std::unique_ptr<Memory> allocate(std::size_t bytes) = 0;
  /// `bytes` stay as they are until a later marker is reached.
  virtual void upload(std::span<const std::byte> bytes, const Memory& target) = 0;
  /// Waits.
  virtual void download(const Memory& source, std::size_t offset, std::span<std::byte> bytes) = 0;

  /// `source` defines the kernel `name`, in the dialect that prelude.hpp describes.
  virtual std::unique_ptr<Kernel> compile(const std::string& name, const std::string& source) = 0;
  virtual std::unique_ptr<Kernel> load(const std::string& name, const std::string& binary) = 0;
  /// All that a binary depends on, besides its source.
  virtual std::string fingerprint() const = 0;
  virtual void launch(Kernel& kernel, std::span<const Argument> arguments, Size groups,
                      Size group_size) = 0;
  /// Returns false, having done nothing, if the product is beyond its library.
  virtual bool multiply(const Product& product) = 0;

  /// Also sees to it that the work before the marker gets started.
  virtual std::unique_ptr<Marker> mark() = 0;
};

/// A device that a plug-in has found, but not yet started.
struct Offer {
  /// As its maker names it.
  std::string description;
  bool is_gpu;
  bool has_f64;
  /// The threads in each group: a power of two.
  Size group_size;
  /// Of one kernel, at 8 bytes each.
  std::size_t most_arguments;
  /// In bytes.
  std::size_t memory, largest_block;
  std::function<std::unique_ptr<Driver>()> open;
};

/// What a plug-in exports. It throws a `DriverFailure` that says why if there is no device.
extern "C" [[gnu::visibility("default")]] void spool_offer_devices(std::vector<Offer>& offers);

}  // namespace spool::detail::gpu
