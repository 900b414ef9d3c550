#include <spool/autograd/parameters/declarations.hpp>

namespace spool::detail {

void Declared::add_argument(int position, const Declared& own) {
  cells.insert(cells.end(), own.cells.begin(), own.cells.end());
  for (const auto& [path, parameter] : own.parameters)
    parameters.push_back(
        {"argument " + std::to_string(position) + (path.empty() ? "" : '.' + path), parameter});
}

}  // namespace spool::detail
