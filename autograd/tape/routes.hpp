#pragma once

#include <spool/autograd/tape/entry.hpp>
#include <spool/tensor/detail/pool_map.hpp>

namespace spool::detail {

/// Which entries lie on a way from the outputs to the targets.
class Routes {
 public:
  enum class Search : std::uint8_t { unopened, opened, settled };

  struct Role {
    bool is_target = false;
    bool leads_on = false;
    Search search = Search::unopened;
  };

  Routes(TensorList outputs, TensorList targets, bool stop_at_targets);

  Routes(const Routes&) = delete;
  Routes& operator=(const Routes&) = delete;

  Role role_of(const Entry& entry) const;

 private:
  /// Roles lie in pages, by their entries' numbers, so that a long tape reads them in order.
  static constexpr std::uint64_t page_size = 64;

  bool includes(const Entry& entry) const;
  Role& writable_role(const Entry& entry);

  using Page = std::array<Role, page_size>;

  /// Null if there is none.
  Page* page_of(const Entry& entry) const;

  mutable pool::Map<std::uint64_t, Page> pages_;
  /// The last that was found, which is most often the next that is wanted.
  mutable std::pair<const std::uint64_t, Page>* recent_ = nullptr;
};

}  // namespace spool::detail
