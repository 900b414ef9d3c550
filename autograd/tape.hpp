#pragma once

#include <iosfwd>

#include <spool/autograd/parameters/declarations.hpp>

/// Looking at the tape.
namespace spool {
namespace detail {
void print_tape(std::ostream& stream, const Tensor& x, std::span<const NamedParameter> names);
void write_dot(std::ostream& stream, const Tensor& x, std::span<const NamedParameter> names);
}  // namespace detail

namespace tape {

/// How many entries are alive in the process, leaves aside.
Size size();

/// Lists the entries behind `x`, oldest first. Given a model, it names the parameters by path.
inline void print(std::ostream& stream, const Tensor& x) { detail::print_tape(stream, x, {}); }
template <detail::Declaring Model>
void print(std::ostream& stream, const Tensor& x, const Model& model) {
  detail::print_tape(stream, x, detail::Declarations<Model>::of(model).parameters);
}

/// The same as a Graphviz graph, for `dot -Tsvg`.
inline void write_dot(std::ostream& stream, const Tensor& x) { detail::write_dot(stream, x, {}); }
template <detail::Declaring Model>
void write_dot(std::ostream& stream, const Tensor& x, const Model& model) {
  detail::write_dot(stream, x, detail::Declarations<Model>::of(model).parameters);
}

}  // namespace tape
}  // namespace spool
