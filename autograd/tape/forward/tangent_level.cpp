#include <algorithm>

#include <boost/container/small_vector.hpp>

#include <spool/autograd/tape/backward_error.hpp>
#include <spool/autograd/tape/forward/forward_sweep.hpp>
#include <spool/autograd/tape/forward/push.hpp>
#include <spool/autograd/tape/forward/tangent_level.hpp>

namespace spool::detail {
namespace {

/// Those of every thread.
struct OpenTangentLevels {
  static OpenTangentLevels& all() {
    static auto* const levels = new OpenTangentLevels;
    return *levels;
  }

  std::mutex mutex;
  std::vector<std::pair<std::uint64_t, TangentLevel*>> by_number;
};

[[gnu::noinline]] TangentLevel* open_on_any_thread(std::uint64_t number) {
  OpenTangentLevels& open = OpenTangentLevels::all();
  const std::scoped_lock lock(open.mutex);
  for (const auto& [own, level] : open.by_number) {
    if (own == number) return level;
  }
  return nullptr;
}

bool is_carrier(const Entry& entry) { return entry.kind == Entry::Kind::carrier; }

/// Whether `x`, or a tangent of any order that it carries, is on the tape.
bool holds_tape(const Tensor& x) {
  if (!x.tracked()) return false;
  if (!is_carrier(*entry_of(x))) return true;
  for (const Tangent* own = entry_of(x)->tangents.get(); own != nullptr; own = own->next.get()) {
    if (holds_tape(own->value)) return true;
  }
  return false;
}

}  // namespace

TangentLevel::TangentLevel(Taping taping, TensorList sources, TensorList directions)
    : number_(++HiddenTangents::levels_made),
      taping_(taping),
      sources_(sources),
      directions_(directions) {
  for (std::size_t k = 0; k < sources.size(); ++k)
    beside_entries_[entry_of(sources[k])->number].value = directions[k];
  OpenTangentLevels& open = OpenTangentLevels::all();
  const std::scoped_lock lock(open.mutex);
  open.by_number.emplace_back(number_, this);
}

TangentLevel::~TangentLevel() {
  for (const Shared<Link>& link : to_clear_) {
    for (pool::Owner<Tangent>* place = &entry_of(link)->tangents; *place != nullptr;) {
      if ((*place)->level != number_ || is_carrier(*entry_of(link))) {
        // An empty tangent still shows an op that its input may be a carrier.
        if ((*place)->level == number_) (*place)->value = {};
        place = &(*place)->next;
      } else {
        *place = std::move((*place)->next);
      }
    }
  }
  OpenTangentLevels& open = OpenTangentLevels::all();
  const std::scoped_lock lock(open.mutex);
  std::erase(open.by_number, std::pair(number_, this));
}

inline TangentLevel* TangentLevel::find(std::uint64_t number) {
  if (HiddenTangents::hides(number)) return nullptr;
  for (TangentLevel* level = recorder.tangent_level; level != nullptr; level = level->outer_) {
    if (level->number_ == number) return level;
  }
  return open_on_any_thread(number);
}

/// The earliest level after that number in which an input of `op` may have a tangent.
inline TangentLevel* TangentLevel::next_for(Entry& op, std::uint64_t after) {
  TangentLevel* next = nullptr;
  const auto consider = [&](std::uint64_t number) {
    if (number <= after || (next != nullptr && number >= next->number_)) return;
    if (TangentLevel* level = find(number)) next = level;
  };
  for (const Edge& edge : op.edges()) {
    for (const Tangent* own = edge.input().tangents.get(); own != nullptr; own = own->next.get())
      consider(own->level);
  }
  for (const TangentLevel* level = recorder.tangent_level; level != nullptr;
       level = level->outer_) {
    if (!level->sources_.empty()) consider(level->number_);
  }
  return next;
}

inline const Tangent* TangentLevel::held_by(const Entry& entry) const {
  const Tangent* own = entry.tangents.get();
  while (own != nullptr && own->level != number_) own = own->next.get();
  return own;
}

/// For an entry that this level did not see recorded: before it began, or on another thread.
[[gnu::noinline]] const Tangent& TangentLevel::find_along_tape(Entry& entry) {
  const std::scoped_lock lock(mutex_);
  const auto [place, is_new] = beside_entries_.try_emplace(entry.number);
  Tangent& tangent = place->second;
  if (!is_new || entry.edges().empty()) return tangent;
  const HiddenTangents hidden(number_);
  try {
    tangent.value = ForwardSweep(sources_, entry).tangent(directions_, taping_ != Taping::dropped);
  } catch (const Error&) {
    tangent.failure = std::current_exception();
  }
  return tangent;
}

inline Tangent& TangentLevel::attach(Entry& entry, Tensor value, std::int32_t output) {
  if (!is_carrier(entry) || (value.tracked() && holds_tape(value))) {
    const std::scoped_lock lock(mutex_);
    to_clear_.push_back(Shared<Link>::join(&entry));
  }
  pool::Owner<Tangent> tangent = pool::make<Tangent>();
  tangent->level = number_;
  tangent->output = output;
  tangent->value = std::move(value);
  tangent->next = std::move(entry.tangents);
  entry.tangents = std::move(tangent);
  return *entry.tangents;
}

void TangentLevel::give(Entry& entry, Tensor tangent, std::int32_t output) {
  attach(entry, std::move(tangent), output);
}

void TangentLevel::hold_constant(const Tensor& x) {
  if (x.tracked()) beside_entries_.try_emplace(entry_of(x)->number);
}

Tensor TangentLevel::tangent_of(const Tensor& x) {
  if (!x.tracked()) return {};
  const Tangent* own = held_by(*entry_of(x));
  if (own == nullptr && !sources_.empty()) own = &find_along_tape(*entry_of(x));
  if (own != nullptr && own->failure) std::rethrow_exception(own->failure);
  return own == nullptr ? Tensor() : own->value;
}

inline void TangentLevel::push_own(Entry& op, bool has_earlier_levels) {
  boost::container::small_vector<Tensor, 4> dxs(op.edge_count), dys(op.result_count());
  std::exception_ptr failure;
  bool is_zero = true, is_recorded = has_earlier_levels || !is_carrier(op);
  for (std::size_t k = 0; k < dxs.size(); ++k) {
    Entry& input = op.edges()[k].input();
    const Tangent* own = held_by(input);
    if (own == nullptr && !sources_.empty()) own = &find_along_tape(input);
    if (own == nullptr) continue;
    if (own->failure) failure = own->failure;
    dxs[k] = own->value;
    is_zero &= !own->value.defined();
    is_recorded |= own->value.tracked();
  }
  if (!is_zero && !failure) {
    const HiddenTangents hidden(number_);
    const SweepMode mode(is_recorded);
    try {
      push_forward(op, {dxs.data(), dxs.size()}, {dys.data(), dys.size()});
    } catch (const BackwardError&) {
      // The result may never need it: it may be only logged, or be the value of a user's op.
      failure = std::current_exception();
    }
  }
  for (std::int32_t output = 0; Tensor & dy : dys) {
    Tangent& tangent = attach(op, std::move(dy), output++);
    if (failure) tangent.failure = failure;
  }
}

[[gnu::flatten]] bool TangentLevel::push(Entry& op) {
  TangentLevel* level = next_for(op, 0);

  const bool is_dropped = level != nullptr && level->taping_ == Taping::dropped;
  const auto is_carried = [](const Edge& edge) { return is_carrier(edge.input()); };
  if (!recorder.tapes_tangents && (is_dropped || std::ranges::all_of(op.edges(), is_carried))) {
    if (level == nullptr) return false;
    if (is_dropped) level->dropped_until_.store(op.number, std::memory_order_relaxed);
    op.become_carrier();
  }
  for (bool is_first = true; level != nullptr; is_first = false) {
    level->push_own(op, !is_first);
    level = next_for(op, level->number_);
  }
  return true;
}

void TangentLevel::share(const Entry& from, std::int32_t output, Entry& to) {
  for (const Tangent* own = from.tangents.get(); own != nullptr; own = own->next.get()) {
    TangentLevel* level = own->output == output ? open_on_any_thread(own->level) : nullptr;
    if (level != nullptr) level->attach(to, own->value, 0).failure = own->failure;
  }
}

bool TangentLevel::is_any_open() {
  const TangentLevel* level = recorder.tangent_level;
  while (level != nullptr && HiddenTangents::hides(level->number_)) level = level->outer_;
  return level != nullptr;
}

bool TangentLevel::reaches(const Tensor& x) {
  if (!x.tracked()) return false;
  for (const Tangent* own = entry_of(x)->tangents.get(); own != nullptr; own = own->next.get()) {
    if ((own->value.defined() || own->failure) && find(own->level) != nullptr) return true;
  }
  return false;
}

void TangentLevel::resume_taping() {
  for (TangentLevel* level = recorder.tangent_level; level != nullptr; level = level->outer_) {
    if (level->taping_ == Taping::dropped && !HiddenTangents::hides(level->number_))
      level->taping_ = Taping::as_needed;
  }
}

void TangentLevel::require_tape(TensorList outputs, const std::optional<TensorList>& targets) {
  TangentLevel* latest = nullptr;
  for (const Tensor& y : outputs) {
    if (!y.tracked()) continue;
    for (const Tangent* own = entry_of(y)->tangents.get(); own != nullptr; own = own->next.get()) {
      TangentLevel* level = find(own->level);
      if (level == nullptr || level->taping_ == Taping::complete) continue;
      const auto is_cut_off = [&](const Tensor& x) {
        return x.tracked() &&
               (is_carrier(*entry_of(x)) ? level->held_by(*entry_of(x)) != nullptr
                                         : entry_of(x)->number < level->dropped_until_);
      };
      if (targets && std::ranges::none_of(*targets, is_cut_off)) continue;
      if (latest == nullptr || level->number_ > latest->number_) latest = level;
    }
  }
  if (latest == nullptr) return;
  latest->wants_tape_ = true;
  throw TapeWanted();  // NOLINT(bugprone-std-exception-baseclass)
}

Tensor without_spent_tangents(const Tensor& x) {
  if (!x.tracked() || !is_carrier(*entry_of(x))) return x;
  return TangentLevel::reaches(x) ? x : value_of(x);
}

}  // namespace spool::detail
