#pragma once

// A case is one expression in spool and the same in PyTorch, on inputs named x, y and z.

#include <spool/spool.hpp>

using namespace spool;
using Tensors = std::vector<Tensor>;

struct Input {
  std::string label;
  std::function<Tensor()> make;
  /// If it is a float, and the case has a backward pass.
  bool is_tracked = true;
};

/// Floats within (0.1, 0.9), where every function is defined.
Input f32(const Shape& shape);
Input f64(const Shape& shape);
Input normal(const Shape& shape, DType dtype = DType::f32);
/// Symmetric positive definite matrices.
Input definite(const Shape& shape, DType dtype = DType::f32);
/// From 1 up.
Input i64(const Shape& shape);
/// From 0 to below `end`.
Input below(Size end, const Shape& shape);
Input mask(const Shape& shape);
/// With the same shape, but its last two axes swapped in memory.
Input transposed(const Input& input);
Input constant(Input input);

/// Each is one set of inputs, and makes a case of its own.
using Forms = std::vector<std::vector<Input>>;
using Run = std::function<Tensors(const Tensor& x, const Tensor& y, const Tensor& z)>;

struct Case {
  std::string family, call;
  /// Python statements that are run once, and then the expression to time. The parameters of a
  /// module named `m` get gradients too. `path` names a file.
  std::string peer;
  std::vector<Input> inputs;
  /// Prepares what need not be timed.
  std::function<Run(const Tensors& inputs)> prepare;
};

struct Cases {
  void add(const std::string& call, const Forms& forms, const std::string& peer,
           const std::function<Run(const Tensors&)>& prepare) {
    for (const auto& inputs : forms) all.push_back({family, call, peer, inputs, prepare});
  }

  std::string family;
  std::vector<Case> all;
};

void add_ops(Cases& cases);
void add_numerics(Cases& cases);
void add_modules(Cases& cases);
void add_equations(Cases& cases);

/// A file in a folder that is removed at the end.
std::filesystem::path scratch_file(const std::string& name);

inline Tensors listed(const Tensor& x) { return {x}; }
inline Tensors listed(const Tensors& all) { return all; }
inline Tensors listed(const linalg::SVD& f) { return {f.u, f.s, f.vh}; }
inline Tensors listed(const Unique& u) { return {u.values, u.inverse, u.counts}; }
inline Tensors listed(const Complex& z) { return {z.real, z.imag}; }
Tensors listed(const auto& pair) {
  const auto& [first, second] = pair;
  return {first, second};
}

/// `with` is a lambda's capture, which may use `inputs`.
#define CASE_WITH(with, forms, peer, ...)                                                      \
  cases.add(#with ", " #__VA_ARGS__, forms, peer, []([[maybe_unused]] const Tensors& inputs) { \
    return Run([with]([[maybe_unused]] const Tensor& x, [[maybe_unused]] const Tensor& y,      \
                      [[maybe_unused]] const Tensor& z) { return listed(__VA_ARGS__); });      \
  })

#define CASE(forms, peer, ...)                                                        \
  cases.add(#__VA_ARGS__, forms, peer, [](const Tensors&) {                           \
    return Run([]([[maybe_unused]] const Tensor& x, [[maybe_unused]] const Tensor& y, \
                  [[maybe_unused]] const Tensor& z) { return listed(__VA_ARGS__); }); \
  })

/// One form.
#define ON(...) (Forms{{__VA_ARGS__}})

inline Forms operator+(Forms a, const Forms& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}
