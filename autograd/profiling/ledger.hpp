#pragma once

#include <spool/autograd/profiling/trace_file.hpp>
#include <spool/autograd/tape/recorder.hpp>
#include <spool/autograd/watching.hpp>

namespace spool::detail::profiling {

/// What was spent between two events.
struct Cost {
  const char* op;
  bool is_backward;
  std::chrono::nanoseconds time;
  Size bytes;
  double device_seconds;
  Size calls = is_backward ? 0 : 1;

  void add_to(Profiler::Row& row) const;
};

/// Puts each charge down to a layer, and writes it to the trace if there is one.
class Ledger {
 public:
  Ledger(const Declared& model, const std::filesystem::path& trace);

  void add_forward(const Cost& charge, Inputs inputs);
  /// The last op went on the tape.
  void note_entry(const Entry& entry);
  /// `entry` is an op or a leaf.
  void add_backward(const Cost& charge, const Entry& entry);
  /// A pass over pending ops goes wherever the latest op does, and does not count as one.
  void add_pass(Cost charge);
  void add_other(const Cost& charge);

  std::vector<Profiler::LayerRow> layers() const;
  /// Returns false if the trace could not be written.
  [[nodiscard]] bool finish();

 private:
  using Node = LayerTree::Node;
  using Totals = std::unordered_map<const Node*, Profiler::Row>;

  /// An op that was in no layer, or only in one that holds others. The next layer to run decides.
  struct Unattributed {
    Cost charge;
    const Node* within;
    /// It may have been freed.
    const Entry* entry = nullptr;
    std::uint64_t entry_number = 0;
  };

  struct Maker {
    std::uint64_t entry_number;
    const Node* layer;
  };

  static void add(Totals& totals, const Cost& charge, const Node& layer);
  /// The thread has come to be in `module`, which settles the ops since the last such time.
  void arrive_in(const Node& module);
  void post(const Cost& charge, const Node& layer);
  const Node& maker_of(const Entry& entry) const;

  LayerTree tree_;
  std::optional<TraceFile> trace_;
  Totals totals_;
  /// Entries reuse their addresses, which bounds this.
  std::unordered_map<const Entry*, Maker> makers_;
  std::vector<Unattributed> unsettled_;
  const Node* last_module_ = &tree_.root();
  const Node* last_posted_ = &tree_.root();
};

}  // namespace spool::detail::profiling
