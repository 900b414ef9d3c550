#include <mutex>

#include <boost/intrusive/list.hpp>

#include <spool/tensor/kernels/products/packing.hpp>

namespace spool {

/// The header of a block, which goes on with the packed elements.
struct alignas(detail::pool::alignment) detail::Packing : boost::intrusive::list_base_hook<> {
  std::byte* elements() { return reinterpret_cast<std::byte*>(this + 1); }

  Array* weight = nullptr;
  /// Of the same weight.
  Packing* next = nullptr;
  kernels::PackingKey key{};
  Size bytes = 0;
};

namespace {

using detail::Packing;

constexpr int most_packings_of_a_weight = 8;

struct Registry {
  /// Shared by those who read packings.
  std::shared_mutex reading;
  /// Guards the list, and changes to any weight's chain.
  std::mutex changing;
  boost::intrusive::list<Packing> all;
  std::atomic<Size> bytes{0};

  void drop_chain(detail::Array& weight) {
    for (Packing* packing = weight.packings.exchange(nullptr); packing != nullptr;) {
      Packing& old = *std::exchange(packing, packing->next);
      all.erase(all.iterator_to(old));
      bytes -= old.bytes;
      detail::pool::deallocate(reinterpret_cast<std::byte*>(&old), old.bytes);
    }
  }
};

/// Never destroyed, since a static model may outlive it.
Registry& registry() {
  static auto* const only = new Registry;
  return *only;
}

/// A layer that runs once in a step reads its weight twice, forward and back, and gains nothing.
bool is_read_often(detail::Array& weight) {
  const std::uint8_t count = weight.reads.load(std::memory_order_relaxed);
  if (count < 2) weight.reads.store(count + 1, std::memory_order_relaxed);
  return count >= 2;
}

const std::byte* kept_packing(detail::Array& weight, const kernels::PackingKey& key, Size bytes,
                              detail::FunctionRef<void(std::byte*)> write) {
  int count = 0;
  for (Packing* old = weight.packings.load(); old != nullptr; old = old->next, ++count) {
    if (old->key == key) return old->elements();
  }
  Registry& kept = registry();
  bytes += sizeof(Packing);
  if (count >= most_packings_of_a_weight || kept.bytes + bytes > kernels::packing_budget_bytes)
    return nullptr;
  const auto give_back = [bytes](Packing* block) {
    detail::pool::deallocate(reinterpret_cast<std::byte*>(block), bytes);
  };
  std::unique_ptr<Packing, decltype(give_back)> packing(
      new (detail::pool::allocate(bytes)) Packing{{}, &weight, nullptr, key, bytes}, give_back);
  write(packing->elements());

  const std::lock_guard lock(kept.changing);
  kept.bytes += bytes;
  kept.all.push_back(*packing);
  packing->next = weight.packings.load();
  weight.packings.store(packing.get());
  return packing.release()->elements();
}

}  // namespace

void detail::Array::drop_packings() noexcept {
  reads.store(0, std::memory_order_relaxed);
  if (packings.load() == nullptr) return;
  const std::lock_guard lock(registry().changing);
  registry().drop_chain(*this);
}

namespace kernels {

Packed::Packed(detail::Array& owner, const PackingKey& key, Size bytes, Otherwise otherwise,
               detail::FunctionRef<void(std::byte*)> write) {
  if (owner.is_weight() && is_read_often(owner)) {
    in_use_ = std::shared_lock(registry().reading);
    data_ = kept_packing(owner, key, bytes, write);
  }
  if (data_ != nullptr || otherwise == Otherwise::go_without) return;
  write(temporary_.emplace(bytes).data());
  data_ = temporary_->data();
}

void drop_all_packings() {
  Registry& kept = registry();
  const std::unique_lock unread(kept.reading, std::try_to_lock);
  const std::lock_guard lock(kept.changing);
  while (unread && !kept.all.empty()) kept.drop_chain(*kept.all.front().weight);
}

}  // namespace kernels
}  // namespace spool
