#pragma once

#include <optional>
#include <shared_mutex>

#include <spool/tensor/detail/function_ref.hpp>
#include <spool/tensor/kernels/elements.hpp>

/// Copies of weights in the order that a kernel reads them. A weight that is read again and again
/// keeps its copies until it is next written, so a recurrent layer packs once for all its steps.
namespace spool::kernels {

/// All weights together keep at most this much, so a large model is not held twice.
inline constexpr Size packing_budget_bytes = Size{64} << 20;

/// What tells one packing of a weight from another.
struct PackingKey {
  enum class Form : std::uint8_t { panels, filters, winograd, winograd_reversed };

  Form form;
  const std::byte* source;
  std::array<Size, 4> sizes;
  bool is_rounded;

  bool operator==(const PackingKey&) const = default;
};

/// Holds a packing while it lives. Threads may use and add those of one weight at the same time.
class Packed {
 public:
  /// For an array that is no weight, is new, or finds no room in the budget.
  enum class Otherwise : std::uint8_t { go_without, pack_for_now };

  /// `write` fills `bytes` of memory, if the packing is not there yet.
  Packed(detail::Array& owner, const PackingKey& key, Size bytes, Otherwise otherwise,
         detail::FunctionRef<void(std::byte*)> write);

  /// Null if it went without.
  template <class T>
  const T* data() const {
    return reinterpret_cast<const T*>(data_);
  }

 private:
  std::shared_lock<std::shared_mutex> in_use_;
  std::optional<Scratch<std::byte>> temporary_;
  const std::byte* data_ = nullptr;
};

/// Frees those of every weight, unless another thread is using one.
void drop_all_packings();

}  // namespace spool::kernels
