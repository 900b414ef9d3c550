#include <algorithm>
#include <limits>

#include <spool/autograd/detail/routes.hpp>

namespace spool::detail {

Routes::Routes(TensorList outputs, TensorList targets, bool stop_at_targets) {
  std::uint64_t oldest = std::numeric_limits<std::uint64_t>::max();
  for (const Tensor& target : targets) {
    if (!target.tracked()) continue;
    roles_[entry_of(target)].is_target = true;
    oldest = std::min(oldest, entry_of(target)->number);
  }
  pool::Vector<Entry*> entries;
  const auto meet = [&](Entry* entry) {
    if (entry == nullptr || entry->number <= oldest) return;
    Role& role = roles_[entry];
    if (!std::exchange(role.visited, true) && !(stop_at_targets && role.is_target))
      entries.push_back(entry);
  };
  for (const Tensor& output : outputs) meet(entry_of(output));
  for (std::size_t next = 0; next < entries.size();) {
    for (const Edge& edge : entries[next++]->edges()) meet(&edge.input());
  }
  std::ranges::sort(entries, {}, &Entry::number);
  const auto is_on_route = [&](const Edge& edge) { return includes(edge.input()); };
  for (Entry* entry : entries) {
    // Nobody knows any more where a swept entry led, so the sweep must go there and complain.
    roles_[entry].leads_on = entry->swept || std::ranges::any_of(entry->edges(), is_on_route);
  }
}

Routes::Role Routes::role_of(const Entry& entry) const {
  const auto found = roles_.find(&entry);
  return found == roles_.end() ? Role{} : found->second;
}

bool Routes::includes(const Entry& entry) const {
  const Role role = role_of(entry);
  return role.is_target || role.leads_on;
}

}  // namespace spool::detail
