#include <algorithm>

#include <spool/autograd/tape/entry.hpp>
#include <spool/autograd/tape/forward/tangent_level.hpp>
#include <spool/tensor/primitives/device_of.hpp>
#include <spool/tensor/primitives/primitives.hpp>

namespace spool::detail {

constinit std::atomic<std::uint64_t> entries_made{0}, entries_discounted{0};

Shape Entry::shape() const {
  Shape shape;
  for (const Size size : sizes()) shape.push_back(size);
  return shape;
}

[[gnu::noinline]] Entry& Entry::attach_batched(Tensor& value, Kind kind, const OpName& op,
                                               std::int32_t edges, std::size_t closure_bytes) {
  const Levels own = levels_of(value);
  const std::size_t room = (closure_bytes + alignof(Level) - 1) / alignof(Level) * alignof(Level) +
                           own.size() * sizeof(Level);
  TensorAccess::set_link(value,
                         make(kind, op, value.shape(), value.dtype(), value.device(), edges, room));
  Entry& entry = *entry_of(value);
  entry.level_count = own.size();
  std::ranges::uninitialized_copy(own,
                                  std::span(const_cast<Level*>(entry.levels().data()), own.size()));
  return entry;
}

Tensors Entry::as_outputs(Tensors values) {
  for (std::int32_t position = 0; Tensor & value : values) {
    if (is_floating(value.dtype())) {
      const bool is_taped = kind != Kind::carrier;
      Entry& output = attach(value, is_taped ? Kind::output : kind, op, is_taped ? 1 : 0);
      if (is_taped) connect(output.edges()[0], *this, position);
      if (tangents) TangentLevel::share(*this, position, output);
    }
    ++position;
  }
  return values;
}

std::pair<const Entry*, std::size_t> source_of(Entry& entry) {
  if (entry.kind != Entry::Kind::output) return {&entry, 0};
  return {&entry.edges()[0].input(), entry.edges()[0].position};
}

Tensor placeholder(const Shape& shape, DType dtype) {
  // Never destroyed, since tensors in static variables may show it.
  static const Tensor& zero = *new Tensor(DeviceOf(Device::cpu()).zeros({}, DType::f32));
  return primitives::expanded(dtype == DType::f32 ? zero : DeviceOf(zero).zeros({}, dtype), shape);
}

Tensor stand_in_for(Entry& entry) { return linked(placeholder(entry.shape(), entry.dtype), entry); }

std::uint64_t next_entry_number() { return entries_made.load(std::memory_order_relaxed); }

namespace {

/// Most entries are taken soon after they come, or come again and again. A short list spares those
/// the heap.
class NewestFirst {
 public:
  void push(Entry& entry) {
    const Numbered item{entry.number, &entry};
    auto place = short_.end();
    while (place != short_.begin() && item < place[-1]) --place;
    if (place != short_.begin() && place[-1] == item) return;
    short_.insert(place, item);
    if (short_.size() <= 16) return;
    heap_.push_back(short_.front());
    std::ranges::push_heap(heap_);
    short_.erase(short_.begin());
  }

  /// Null once it is empty. One that came several times may be given several times in a row.
  Entry* pop() {
    const bool from_heap = !heap_.empty() && (short_.empty() || short_.back() < heap_.front());
    if (from_heap) std::ranges::pop_heap(heap_);
    pool::Vector<Numbered>& source = from_heap ? heap_ : short_;
    if (source.empty()) return nullptr;
    Entry* entry = source.back().second;
    source.pop_back();
    return entry;
  }

 private:
  using Numbered = std::pair<std::uint64_t, Entry*>;

  pool::Vector<Numbered> short_, heap_;
};

}  // namespace

std::vector<Entry*> entries_behind(TensorList outputs, std::uint64_t first) {
  return entries_behind(outputs, [first](const Entry& entry) { return entry.number < first; });
}

std::vector<Entry*> entries_behind(TensorList outputs, FunctionRef<bool(const Entry&)> is_end) {
  // The newest is taken first, so all the ways to an entry are found before it is.
  NewestFirst waiting;
  for (const Tensor& output : outputs) {
    if (output.tracked()) waiting.push(*entry_of(output));
  }
  std::vector<Entry*> entries;
  entries.reserve(32);
  while (Entry* entry = waiting.pop()) {
    if (!entries.empty() && entries.back() == entry) continue;
    entries.push_back(entry);
    if (is_end(*entry)) continue;
    for (const Edge& edge : entry->edges()) waiting.push(edge.input());
  }
  std::ranges::reverse(entries);
  return entries;
}

}  // namespace spool::detail
