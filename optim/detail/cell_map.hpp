#pragma once

#include <memory>
#include <unordered_map>

namespace spool::detail {

class Cell;
struct CellName;

/// A cell's own name, and then those of the cells that `nn::tie` has replaced by it.
const std::vector<std::shared_ptr<CellName>>& names_of(const Cell& cell);

/// What an optimizer knows about each parameter. It keeps none of them alive.
template <class T>
class CellMap {
 public:
  /// Makes it if need be. References stay valid while the cell lives.
  T& operator[](const Cell& cell) {
    const std::shared_ptr<CellName>& name = names_of(cell)[0];
    const auto [at, is_new] = items_.try_emplace(name.get(), name);
    has_grown_ |= is_new;
    return at->second.value;
  }

  /// Null if there is none.
  const T* find(const CellName& name) const {
    const auto at = items_.find(&name);
    return at == items_.end() ? nullptr : &at->second.value;
  }
  const T* find(const Cell& cell) const { return find(*names_of(cell)[0]); }
  void erase(const Cell& cell) { items_.erase(names_of(cell)[0].get()); }

  /// Forgets the cells that are gone. It costs nothing unless there have been new ones.
  void prune() {
    if (std::exchange(has_grown_, false))
      std::erase_if(items_, [](const auto& item) { return item.second.name.expired(); });
  }

 private:
  struct Item {
    explicit Item(const std::shared_ptr<CellName>& of_cell) : name(of_cell) {}

    /// It also keeps any other name from getting that address.
    std::weak_ptr<CellName> name;
    T value{};
  };

  std::unordered_map<const CellName*, Item> items_;
  bool has_grown_ = false;
};

}  // namespace spool::detail
