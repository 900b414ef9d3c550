#include <algorithm>
#include <unordered_set>

#include <spool/autograd/detail/recorder.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/kernels/views.hpp>

namespace spool::detail {

constinit thread_local Recorder recorder;

namespace {

constinit std::atomic<std::uint64_t> entries_made{0};
/// Those destroyed, and those that `tape::size` never counts.
constinit std::atomic<std::uint64_t> entries_discounted{0};

/// Entries that lose their last owner while another is being destroyed wait here, so that
/// destruction never recurses, whether through edges or through closures' captures.
constinit thread_local Entry* waiting = nullptr;
constinit thread_local bool destroying = false;

bool is_counted(Entry::Kind kind) { return kind == Entry::Kind::op || kind == Entry::Kind::joint; }

}  // namespace

Shared<Link> Entry::make(Kind kind, const OpName& op, const Shape& shape, DType dtype,
                         std::int32_t edges, std::size_t closure_bytes) {
  const auto bytes =
      static_cast<std::uint32_t>(sizeof(Entry) + edges * sizeof(Edge) + closure_bytes);
  std::byte* block = pool::allocate(bytes);
  const std::uint64_t number = entries_made.fetch_add(1, std::memory_order_relaxed);
  if (!is_counted(kind)) entries_discounted.fetch_add(1, std::memory_order_release);
  return Shared<Link>(
      new (block) Entry{{}, kind, dtype, false, 0, bytes, number, {}, {}, nullptr, op, shape});
}

Entry& Entry::attach(Tensor& value, Kind kind, const OpName& op, std::int32_t edges,
                     std::size_t closure_bytes) {
  TensorAccess::set_link(value, make(kind, op, value.shape(), value.dtype(), edges, closure_bytes));
  return *entry_of(value);
}

Tensors Entry::as_outputs(Tensors values) {
  for (std::int32_t position = 0; Tensor & value : values) {
    if (is_floating(value.dtype())) attach(value, Kind::output, op, 1).connect(*this, position);
    ++position;
  }
  return values;
}

void Entry::release() noexcept {
  for (Edge& edge : edges()) {
    if (edge.closure != nullptr) edge.closure->~Closure();
    edge.~Edge();
  }
  edge_count = 0;
  result = {};
  joint.reset();
}

void destroy(Link* link) noexcept {
  auto* entry = static_cast<Entry*>(link);
  entry->next_to_destroy = std::exchange(waiting, entry);
  if (std::exchange(destroying, true)) return;
  while (waiting != nullptr) {
    entry = waiting;
    waiting = entry->next_to_destroy;
    if (is_counted(entry->kind)) entries_discounted.fetch_add(1, std::memory_order_release);
    entry->release();
    const std::size_t bytes = entry->bytes;
    entry->~Entry();
    pool::deallocate(reinterpret_cast<std::byte*>(entry), bytes);
  }
  destroying = false;
}

Tensor placeholder(const Shape& shape, DType dtype) {
  return kernels::expanded(zeros({}, dtype), shape);
}

std::uint64_t next_entry_number() { return entries_made.load(std::memory_order_relaxed); }

Size live_entry_count() {
  const std::uint64_t discounted = entries_discounted.load(std::memory_order_acquire);
  return static_cast<Size>(next_entry_number() - discounted);
}

std::vector<Entry*> entries_behind(TensorList outputs, std::uint64_t first) {
  std::vector<Entry*> entries;
  std::unordered_set<Entry*> seen;
  const auto meet = [&](Entry* entry) {
    if (entry != nullptr && seen.insert(entry).second) entries.push_back(entry);
  };
  for (const Tensor& output : outputs) meet(entry_of(output));
  for (std::size_t next = 0; next < entries.size();) {
    Entry& entry = *entries[next++];
    if (entry.number < first) continue;
    for (const Edge& edge : entry.edges()) meet(&edge.input());
  }
  std::ranges::sort(entries, {}, &Entry::number);
  return entries;
}

}  // namespace spool::detail
