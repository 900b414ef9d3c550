#include <algorithm>
#include <atomic>
#include <list>
#include <mutex>

#include <spool/tensor/detail/allowances.hpp>

namespace spool::detail {
namespace {

constinit std::atomic<Allowances> allowed_in_process;
constinit thread_local std::optional<Allowances> allowed_in_thread;
constinit std::mutex allowing;

}  // namespace

Allowances Allowances::now() {
  return allowed_in_thread ? *allowed_in_thread : allowed_in_process.load();
}

void Allowances::set(Device device, Shortened format, bool is_allowed) {
  const std::scoped_lock lock(allowing);
  allowed_in_process = allowed_in_process.load().with(device, format, is_allowed);
  if (allowed_in_thread) allowed_in_thread = allowed_in_thread->with(device, format, is_allowed);
}

bool Allowances::has(Device device, Shortened format) const {
  return !empty() && std::ranges::count(*list_, std::pair(device, format)) > 0;
}

Allowances Allowances::with(Device device, Shortened format, bool is_allowed) const {
  if (has(device, format) == is_allowed) return *this;
  List list = empty() ? List() : *list_;
  is_allowed ? void(list.emplace_back(device, format))
             : void(std::erase(list, std::pair(device, format)));
  static auto& known = *new std::list<List>;
  const auto found = std::ranges::find(known, list);
  Allowances changed;
  if (!list.empty()) changed.list_ = found == known.end() ? &known.emplace_back(list) : &*found;
  return changed;
}

WithAllowances::WithAllowances(Allowances allowances) : setting_(allowed_in_thread, allowances) {}

}  // namespace spool::detail
