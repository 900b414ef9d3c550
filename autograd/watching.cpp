#include <algorithm>
#include <chrono>
#include <iostream>
#include <map>

#include <spool/autograd/detail/accumulator.hpp>
#include <spool/autograd/detail/recorder.hpp>
#include <spool/autograd/watching.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/detail/text.hpp>
#include <spool/tensor/primitives/derived.hpp>

namespace spool {

using detail::Accumulator;
using detail::Edge;
using detail::Entry;
using detail::recorder;

class NanGuard::Watcher final : public detail::Observer {
  void on_record(const OpName& op, detail::Inputs inputs, std::span<Tensor> values) override {
    // A backward function is judged by what it returns, since it may mask a NaN of its own.
    if (recorder.sweeping != nullptr) return;
    for (const Tensor& value : values) {
      const Size position = primitives::find_nan(value);
      if (position < 0) continue;
      std::string shapes;
      for (const Tensor* input : inputs) {
        if (!input->defined()) continue;
        shapes += fmt::format(" {}{}", input->shape(),
                              primitives::find_nan(*input) < 0 ? "" : " (which already has one)");
      }
      detail::fail("NaN at {} in the result of {}; its inputs:{}",
                   detail::position_of(position, value.shape()), to_string(op),
                   shapes.empty() ? " none" : shapes);
    }
  }

  void on_gradient(Entry& entry, const Edge& edge, Accumulator& total) override {
    if (primitives::find_nan(total.latest()) < 0) return;
    const Size position = primitives::find_nan(total.total());
    std::string shapes;
    for (const Edge& each : entry.edges()) shapes += ' ' + to_string(each.input().shape());
    detail::fail(
        "NaN at {} in the gradient that the backward of {} gave input {}; its tracked inputs:{}",
        detail::position_of(position, edge.input().shape()), to_string(entry.op), edge.position,
        shapes);
  }
};

NanGuard::NanGuard() : watcher_(std::make_unique<Watcher>()) {}
NanGuard::~NanGuard() = default;

class Profiler::Watcher final : public detail::Observer {
 public:
  std::map<std::string, Row, std::less<>> rows;

 private:
  using Clock = std::chrono::steady_clock;

  void on_record(const OpName& op, detail::Inputs /*inputs*/,
                 std::span<Tensor> /*values*/) override {
    if (recorder.sweeping == nullptr) on_other_work(op.text);
  }

  void on_gradient(Entry& entry, const Edge& /*edge*/, Accumulator& /*total*/) override {
    charge(entry.op.text, &Row::backward_seconds);
  }

  void on_other_work(const char* name) override { ++charge(name, &Row::forward_seconds).calls; }

  Row& charge(std::string_view op, double Row::* seconds) {
    const std::chrono::duration<double> elapsed = Clock::now() - last_time_;
    auto found = rows.find(op);
    if (found == rows.end()) found = rows.emplace(op, Row{std::string(op)}).first;
    Row& row = found->second;
    row.*seconds += elapsed.count();
    row.device_seconds += std::exchange(on_devices_, 0);
    const std::size_t bytes = detail::pool::cache.requested;
    row.bytes += static_cast<Size>(bytes - std::exchange(last_bytes_, bytes));
    last_time_ = Clock::now();
    return row;
  }

  Clock::time_point last_time_ = Clock::now();
  std::size_t last_bytes_ = detail::pool::cache.requested;
  double on_devices_ = 0;
  detail::Setting<double*> timing_{detail::device_seconds, &on_devices_};
};

Profiler::Profiler() : Profiler(std::cout) {}
Profiler::Profiler(std::ostream& stream) : watcher_(std::make_unique<Watcher>()), stream_(stream) {}

Profiler::~Profiler() {
  const std::vector<Row> all = rows();
  const bool has_device =
      std::ranges::any_of(all, [](const Row& row) { return row.device_seconds > 0; });
  stream_ << fmt::format("{:<24}{:>9}{:>13}{:>13}{:>14}{}\n", "op", "calls", "forward ms",
                         "backward ms", "bytes", has_device ? "    device ms" : "");
  for (const Row& row : all) {
    stream_ << fmt::format("{:<24}{:>9}{:>13.3f}{:>13.3f}{:>14}{}\n", detail::printable(row.op),
                           row.calls, 1e3 * row.forward_seconds, 1e3 * row.backward_seconds,
                           row.bytes,
                           has_device ? fmt::format("{:>13.3f}", 1e3 * row.device_seconds) : "");
  }
}

std::vector<Profiler::Row> Profiler::rows() const {
  std::vector<Row> result;
  for (const auto& [name, row] : watcher_->rows) result.push_back(row);
  std::ranges::sort(result, std::greater{},
                    [](const Row& row) { return row.forward_seconds + row.backward_seconds; });
  return result;
}

}  // namespace spool
