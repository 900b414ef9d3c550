#pragma once

#include <spool/tensor/detail/setting.hpp>
#include <spool/tensor/device.hpp>

namespace spool::detail {

enum class Shortened : std::uint8_t { tf32, bf16 };

/// To what each device may round the factors of its products. By default, to nothing.
class Allowances {
 public:
  Allowances() = default;
  /// Those of this thread's `WithAllowances`, or else of the process.
  static Allowances now();
  /// Changes both of those.
  static void set(Device device, Shortened format, bool is_allowed);

  bool empty() const { return list_ == nullptr; }
  bool has(Device device, Shortened format) const;

 private:
  using List = std::vector<std::pair<Device, Shortened>>;

  Allowances with(Device device, Shortened format, bool is_allowed) const;

  /// It lives for ever, unchanged.
  const List* list_ = nullptr;
};

/// The ops that this thread calls follow these while it lives.
class WithAllowances {
 public:
  explicit WithAllowances(Allowances allowances);

 private:
  Setting<std::optional<Allowances>> setting_;
};

}  // namespace spool::detail
