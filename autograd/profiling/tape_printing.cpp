#include <ostream>

#include <spool/autograd/parameters/cell_access.hpp>
#include <spool/autograd/tape.hpp>
#include <spool/autograd/tape/recorder.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/detail/text.hpp>

namespace spool {
namespace detail {
namespace {

struct Line {
  std::string name;
  std::string type;
  bool is_leaf;
  /// Positions in the listing.
  std::vector<std::size_t> inputs;
};

std::vector<Line> list_entries(const Tensor& x, std::span<const NamedParameter> names) {
  std::unordered_map<const Entry*, std::string> paths;
  for (const auto& [path, parameter] : names)
    paths.emplace(entry_of(cell_of(parameter)->value()), path);
  std::unordered_map<const Entry*, std::size_t> positions;
  std::vector<Line> lines;
  for (Entry* entry : entries_behind({x})) {
    Line line{
        entry->op.text, fmt::format("{}{}", entry->dtype, entry->shape()), entry->is_leaf(), {}};
    if (entry->kind == Entry::Kind::leaf) line.name = "leaf";
    if (entry->kind == Entry::Kind::output)
      line.name = fmt::format("output {}", entry->edges()[0].position);
    if (entry->kind == Entry::Kind::joint) line.type = "joint";
    if (paths.contains(entry)) line.name = paths[entry];
    if (entry->swept) line.type += " swept";
    line.name = printable(line.name);
    for (const Edge& edge : entry->edges()) line.inputs.push_back(positions.at(&edge.input()));
    positions[entry] = lines.size();
    lines.push_back(std::move(line));
  }
  return lines;
}

/// DOT gives a meaning to backslashes, quotes and HTML entities in a label.
std::string dot_escaped(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (c == '"' || c == '\\') escaped += '\\';
    escaped += c;
    if (c == '&') escaped += "amp;";
  }
  return escaped;
}

}  // namespace

void print_tape(std::ostream& stream, const Tensor& x, std::span<const NamedParameter> names) {
  if (!x.tracked()) stream << "(untracked)\n";
  for (std::size_t position = 0; const Line& line : list_entries(x, names)) {
    std::string inputs;
    for (const std::size_t input : line.inputs)
      inputs += fmt::format("{}%{}", inputs.empty() ? "" : ", ", input);
    stream << fmt::format("%{} = {}{} : {}\n", position++, line.name,
                          line.is_leaf ? "" : '(' + inputs + ')', line.type);
  }
}

void write_dot(std::ostream& stream, const Tensor& x, std::span<const NamedParameter> names) {
  stream << "digraph tape {\n  node [shape=box, fontname=monospace];\n";
  for (std::size_t position = 0; const Line& line : list_entries(x, names)) {
    stream << fmt::format("  n{} [label=\"{}\\n{}\"{}];\n", position, dot_escaped(line.name),
                          line.type, line.is_leaf ? ", style=filled, fillcolor=lightblue" : "");
    for (const std::size_t input : line.inputs)
      stream << fmt::format("  n{} -> n{};\n", input, position);
    ++position;
  }
  stream << "}\n";
}

}  // namespace detail

Size tape::size() { return detail::live_entry_count(); }

}  // namespace spool
