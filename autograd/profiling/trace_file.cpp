#include <cstring>

#include <nlohmann/json.hpp>

#include <spool/autograd/profiling/trace_file.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/detail/text.hpp>

namespace spool::detail::profiling {

TraceFile::TraceFile(const std::filesystem::path& path) : file_(path) {
  if (!file_) fail("Profiler: cannot write {}: {}", printable(path.string()), std::strerror(errno));
  file_ << '[';
}

void TraceFile::add(std::string_view op, bool is_backward, std::chrono::nanoseconds duration,
                    const LayerTree::Node& layer) {
  const std::string_view category = is_backward ? "backward" : "forward";
  const std::string name =
      fmt::format("{}{}", op, is_backward && !op.starts_with('(') ? " backward" : "");
  move_into(layer);
  write('B', name, category);
  now_ += duration;
  write('E', name, category);
}

bool TraceFile::finish() {
  while (layer_ != nullptr && layer_->parent != nullptr) move_into(*layer_->parent);
  file_ << "\n]\n";
  file_.close();
  return !file_.fail();
}

void TraceFile::move_into(const LayerTree::Node& layer) {
  for (; layer_ != nullptr && layer_ != &LayerTree::common(*layer_, layer); layer_ = layer_->parent)
    write('E', layer_->path, "layer");
  if (layer_ != &layer && layer.parent != nullptr) {
    move_into(*layer.parent);
    write('B', layer.path, "layer");
  }
  layer_ = &layer;
}

void TraceFile::write(char phase, std::string_view name, std::string_view category) {
  const nlohmann::json event{{"ph", std::string(1, phase)},
                             {"name", name},
                             {"cat", category},
                             {"ts", std::chrono::duration<double, std::micro>(now_).count()},
                             {"pid", 1},
                             {"tid", 1}};
  file_ << (std::exchange(is_empty_, false) ? "\n" : ",\n")
        << event.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace spool::detail::profiling
