#include <algorithm>
#include <limits>

#include <spool/autograd/tape/routes.hpp>

namespace spool::detail {

Routes::Routes(TensorList outputs, TensorList targets, bool stop_at_targets) {
  std::uint64_t oldest = std::numeric_limits<std::uint64_t>::max();
  for (const Tensor& target : targets) {
    if (!target.tracked()) continue;
    writable_role(*entry_of(target)).is_target = true;
    oldest = std::min(oldest, entry_of(target)->number);
  }
  // Depth first: an entry stays on the stack until its inputs are settled. Each of its users may
  // have put it there before it was opened, and only the last of those copies counts.
  pool::Vector<Entry*> stack;
  const auto meet = [&](Entry* entry) {
    if (entry == nullptr || entry->number <= oldest) return;
    const Role role = role_of(*entry);
    if (role.search == Search::unopened && !(stop_at_targets && role.is_target))
      stack.push_back(entry);
  };
  const auto is_on_route = [&](const Edge& edge) { return includes(edge.input()); };
  for (const Tensor& output : outputs) meet(entry_of(output));
  while (!stack.empty()) {
    Entry& entry = *stack.back();
    Role& role = writable_role(entry);
    if (role.search == Search::unopened) {
      role.search = Search::opened;
      for (const Edge& edge : entry.edges()) pool::prefetch(edge.target);
      for (const Edge& edge : entry.edges()) meet(&edge.input());
      continue;
    }
    stack.pop_back();
    if (std::exchange(role.search, Search::settled) == Search::settled) continue;
    // Nobody knows any more where a swept entry led, so the sweep must go there and complain.
    role.leads_on = entry.swept || std::ranges::any_of(entry.edges(), is_on_route);
  }
}

inline Routes::Page* Routes::page_of(const Entry& entry) const {
  if (recent_ == nullptr || recent_->first != entry.number / page_size) {
    const auto found = pages_.find(entry.number / page_size);
    if (found == pages_.end()) return nullptr;
    recent_ = &*found;
  }
  return &recent_->second;
}

Routes::Role Routes::role_of(const Entry& entry) const {
  const Page* page = page_of(entry);
  return page == nullptr ? Role{} : (*page)[entry.number % page_size];
}

bool Routes::includes(const Entry& entry) const {
  const Role role = role_of(entry);
  return role.is_target || role.leads_on;
}

Routes::Role& Routes::writable_role(const Entry& entry) {
  Page* page = page_of(entry);
  return (page == nullptr ? pages_[entry.number / page_size] : *page)[entry.number % page_size];
}

}  // namespace spool::detail
