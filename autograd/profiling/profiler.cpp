#include <algorithm>
#include <iostream>

#include <spool/autograd/profiling/ledger.hpp>
#include <spool/tensor/detail/text.hpp>
#include <spool/tensor/primitives/backend.hpp>
#include <spool/tensor/primitives/fusion/pending.hpp>

namespace spool {
namespace {

void print_table(std::ostream& stream, std::string_view heading, std::string_view count,
                 const std::vector<Profiler::Row>& rows) {
  const bool has_device =
      std::ranges::any_of(rows, [](const Profiler::Row& row) { return row.device_seconds > 0; });
  std::size_t width = 24;
  for (const Profiler::Row& row : rows) width = std::max(width, row.op.size());
  stream << fmt::format("{:<{}}{:>9}{:>13}{:>13}{:>14}{}\n", heading, width, count, "forward ms",
                        "backward ms", "bytes", has_device ? "    device ms" : "");
  for (const Profiler::Row& row : rows) {
    stream << fmt::format("{:<{}}{:>9}{:>13.3f}{:>13.3f}{:>14}{}\n", detail::printable(row.op),
                          width, row.calls, 1e3 * row.forward_seconds, 1e3 * row.backward_seconds,
                          row.bytes,
                          has_device ? fmt::format("{:>13.3f}", 1e3 * row.device_seconds) : "");
  }
}

}  // namespace

class Profiler::Watcher final : public detail::Observer {
 public:
  Watcher(const std::optional<detail::Declared>& model, const ProfilerOptions& options)
      : has_model(model) {
    if (has_model || !options.trace.empty())
      ledger.emplace(model.value_or(detail::Declared{}), options.trace);
    detail::fusion::witness = [](bool has_ended, detail::FunctionRef<std::string()> ops) {
      detail::notify(&Observer::on_pass, has_ended, ops);
    };
    restart();
  }

  bool has_model;
  std::map<std::string, Row, std::less<>> rows;
  std::optional<detail::profiling::Ledger> ledger;

 private:
  using Cost = detail::profiling::Cost;
  using Clock = std::chrono::steady_clock;

  void on_record(const OpName& op, detail::Inputs inputs, std::span<Tensor> /*values*/) override {
    if (detail::recorder.sweeping != nullptr) return;
    charge(op.text, false, [&](const Cost& spent) { ledger->add_forward(spent, inputs); });
  }

  void on_entry(detail::Entry& entry) override {
    if (ledger) ledger->note_entry(entry);
  }

  void on_gradient(detail::Entry& entry, const detail::Edge& /*edge*/,
                   detail::Accumulator& /*total*/) override {
    charge(entry.op.text, true, [&](const Cost& spent) { ledger->add_backward(spent, entry); });
  }

  void on_leaf(detail::Entry& leaf) override {
    charge("(weight gradients)", true,
           [&](const Cost& spent) { ledger->add_backward(spent, leaf); });
  }

  void on_other_work(const char* name) override {
    charge(name, false, [&](const Cost& spent) { ledger->add_other(spent); });
  }

  /// A pass is not charged to the op that needed its results.
  void on_pass(bool has_ended, detail::FunctionRef<std::string()> ops) override {
    if (!has_ended) {
      before_pass_ = spent_on(nullptr, false);
      return restart();
    }
    charge(detail::intern("(fused) " + ops()), detail::recorder.is_in_sweep,
           [&](const Cost& spent) { ledger->add_pass(spent); });
    last_time_ -= before_pass_.time;
    last_bytes_ -= before_pass_.bytes;
    on_devices_ = before_pass_.device_seconds;
  }

  Cost spent_on(const char* op, bool is_backward) {
    return {op, is_backward, Clock::now() - last_time_,
            static_cast<Size>(detail::pool::cache.requested - last_bytes_),
            std::exchange(on_devices_, 0)};
  }

  void charge(const char* op, bool is_backward, const auto& enter_in_ledger) {
    const Cost spent = spent_on(op, is_backward);
    auto found = rows.find(std::string_view(op));
    if (found == rows.end()) found = rows.emplace(op, Row{op}).first;
    spent.add_to(found->second);
    if (ledger) enter_in_ledger(spent);
    restart();
  }

  /// The profiler's own work is charged to nobody.
  void restart() {
    last_bytes_ = detail::pool::cache.requested;
    last_time_ = Clock::now();
  }

  Clock::time_point last_time_;
  std::size_t last_bytes_ = 0;
  double on_devices_ = 0;
  detail::Setting<double*> timing_{detail::device_seconds, &on_devices_};
  Cost before_pass_{};
};

Profiler::Profiler() : Profiler(std::cout) {}

Profiler::Profiler(const std::optional<detail::Declared>& model, std::ostream* stream,
                   const ProfilerOptions& options)
    : watcher_(std::make_unique<Watcher>(model, options)),
      stream_(stream == nullptr ? std::cout : *stream) {}

// NOLINTNEXTLINE(bugprone-exception-escape): the trace's JSON cannot be invalid.
Profiler::~Profiler() {
  if (watcher_->ledger && !watcher_->ledger->finish())
    stream_ << "Profiler: the trace could not be written in full\n";
  print_table(stream_, "op", "calls", rows());
  std::vector<Row> by_layer;
  for (auto& [path, total] : layers()) {
    total.op = path.empty() ? "(all)" : path;
    by_layer.push_back(std::move(total));
  }
  if (!by_layer.empty()) print_table(stream_ << '\n', "layer", "ops", by_layer);
}

std::vector<Profiler::Row> Profiler::rows() const {
  std::vector<Row> result;
  for (const auto& [name, row] : watcher_->rows) result.push_back(row);
  std::ranges::sort(result, std::greater{},
                    [](const Row& row) { return row.forward_seconds + row.backward_seconds; });
  return result;
}

std::vector<Profiler::LayerRow> Profiler::layers() const {
  return watcher_->has_model ? watcher_->ledger.value().layers() : std::vector<LayerRow>();
}

}  // namespace spool
