#pragma once

#include <spool/autograd/detail/entry.hpp>
#include <spool/tensor/detail/pool_map.hpp>

namespace spool::detail {

/// Which entries lie on a way from the outputs to the targets.
class Routes {
 public:
  struct Role {
    bool is_target = false;
    bool leads_on = false;
    bool visited = false;
  };

  Routes(TensorList outputs, TensorList targets, bool stop_at_targets);

  Role role_of(const Entry& entry) const;
  bool includes(const Entry& entry) const;

 private:
  pool::Map<const Entry*, Role> roles_;
};

}  // namespace spool::detail
