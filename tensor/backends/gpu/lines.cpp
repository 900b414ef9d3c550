// Kernels in which a team of threads shares each line, and combines its parts in local memory.

#include <fmt/format.h>

#include <spool/tensor/backends/gpu/listing.hpp>

namespace spool::detail::gpu {
namespace {

/// A longer row gets more than one group from the composition's reductions.
constexpr Size longest_fused_row = Size{1} << 18;

/// Spells a formula's steps, and then its results, as loops over one line.
class LineKernel {
 public:
  LineKernel(Gpu& gpu, std::string_view name, const RowFormula& formula, const Shape& shape,
             AxisSet axes, DType dtype)
      : formula_(formula),
        dtype_(dtype),
        reads_at_once_(gpu.queue().offer().is_gpu ? 4 : 1),
        launch_(gpu, name, shape, axes),
        listing_(launch_, dtype) {
    for (std::size_t k = 0; k < formula.inputs.size(); ++k)
      launch_.read({"x", k}, formula.inputs[k]);
    for (const auto& [reducer, term] : formula.steps) {
      launch_.depends_on(';').depends_on(reducer ? static_cast<char>(*reducer) : '-');
      steps_.push_back(listing_.add(term));
    }
  }

  Size useful_parts() const { return launch_.useful_parts(); }

  /// With several parts, each result of rows has room for one set after another.
  void run(const RowResults& results, Size parts = 1) {
    if (formula_.of_elements) {
      launch_.depends_on('y').write("y", results.of_elements);
      of_elements_ = listing_.add(*formula_.of_elements);
    }
    for (std::size_t k = 0; k < formula_.of_rows.size(); ++k) {
      launch_.depends_on('z').write({"z", k}, results.of_rows[k]);
      of_rows_.push_back(listing_.add(formula_.of_rows[k]));
    }
    launch_.for_each_line([this] { return text(); }, parts);
  }

 private:
  std::string statements(std::size_t place) const {
    return listing_.statements({&place, 1}, [this](std::size_t k) {
      const std::size_t tensors = formula_.inputs.size();
      return k < tensors ? fmt::format("x{0}(x{0}_along(i))", k)
                         : fmt::format("step{}", k - tensors);
    });
  }

  /// Does something with the `value` of a term at each of this lane's elements `i`. It works out
  /// several at a time, so that it waits only once for their reads.
  std::string loop_text(std::size_t place, std::string_view use) const {
    return fmt::format(R"(
  for (counter from = first + lane; from < last; from += {count} * lanes) {{
    {type} values[{count}];
#pragma unroll
    for (int turn = 0; turn < {count}; ++turn) {{
    const counter i = from + turn * lanes < last ? from + turn * lanes : from;{work}
    values[turn] = {value};
    }}
#pragma unroll
    for (int turn = 0; turn < {count}; ++turn) {{
      const counter i = from + turn * lanes;
      const {type} value = values[turn];
      if (i < last) {use};
    }}
  }})",
                       fmt::arg("count", reads_at_once_), fmt::arg("type", c_type(dtype_)),
                       fmt::arg("work", statements(place)),
                       fmt::arg("value", Listing::variable(place)), fmt::arg("use", use));
  }

  std::string step_text(std::size_t k) const {
    const std::optional<Reducer> reducer = formula_.steps[k].reducer;
    if (!reducer)
      return fmt::format("\n  {0} step{1};\n  {{{2}\n    step{1} = {3};\n  }}", c_type(dtype_), k,
                         statements(steps_[k]), Listing::variable(steps_[k]));
    const bool is_real = is_floating(dtype_);
    const auto [identity, combined] =
        reducer == Reducer::sum ? std::pair("0", is_real ? "a + b" : "(long)((ulong)a + (ulong)b)")
        : reducer == Reducer::maximum
            ? std::pair(is_real ? "-INFINITY" : "LONG_MIN", "a > b || a != a ? a : b")
            : std::pair(is_real ? "INFINITY" : "LONG_MAX", "a < b || a != a ? a : b");
    return fmt::format(
        R"(
#define combined{k}(a, b) ({combined})
  {type} step{k} = {identity};
{loop}
  shared[thread] = step{k};
  reach = lanes;
  do {{
    BARRIER;
    reach /= 2;
    if (lane < reach) shared[thread] = combined{k}(shared[thread], shared[thread + reach * spread]);
  }} while (reach > 0);
  step{k} = shared[thread - lane * spread];
  BARRIER;)",
        fmt::arg("k", k), fmt::arg("combined", combined), fmt::arg("identity", identity),
        fmt::arg("type", reducer == Reducer::sum && is_real ? "wide" : c_type(dtype_)),
        fmt::arg("loop",
                 loop_text(steps_[k], fmt::format("step{0} = combined{0}(step{0}, value)", k))));
  }

  std::string text() const {
    std::string text =
        fmt::format("\n  IN_LOCAL {0}* shared = (IN_LOCAL {0}*)scratch;\n  int reach;",
                    is_floating(dtype_) ? "wide" : "long");
    for (std::size_t k = 0; k < steps_.size(); ++k) text += step_text(k);
    if (formula_.of_elements) text += loop_text(of_elements_, "set_y(y_along(i), value)");
    for (std::size_t k = 0; k < of_rows_.size(); ++k) {
      text += fmt::format(
          "\n  if (lane == 0 && !is_idle) {{{}\n    set_z{}((long)part * items, {});\n  }}",
          statements(of_rows_[k]), k, Listing::variable(of_rows_[k]));
    }
    return text;
  }

  const RowFormula& formula_;
  DType dtype_;
  int reads_at_once_;
  Launch launch_;
  Listing listing_;
  pool::Vector<std::size_t> steps_, of_rows_;
  std::size_t of_elements_ = 0;
};

}  // namespace

std::vector<Tensor> Gpu::reduce_terms(Reducer reducer, std::span<const Term> terms,
                                      TensorList inputs, const Shape& shape, AxisSet axes,
                                      DType dtype) {
  RowFormula formula(inputs);
  for (const Term& term : terms) formula.of_rows.push_back(formula.step(reducer, term));
  LineKernel kernel(*this, "reduce", formula, shape, axes, working_type(inputs, dtype));
  const Size parts = kernel.useful_parts();
  const Shape left = collapsed(shape, axes);
  std::vector<Tensor> results;
  RowResults first_parts;
  for (std::size_t k = 0; k < terms.size(); ++k) {
    results.push_back(parts == 1 ? blank(left, dtype) : blank({parts, left.numel()}, dtype));
    first_parts.of_rows.push_back(parts == 1 ? results[k]
                                             : reshaped(selected(results[k], 0, 0), left));
  }
  kernel.run(first_parts, parts);
  if (parts == 1) return results;
  std::vector<Term> each;
  each.reserve(terms.size());
  for (std::size_t k = 0; k < terms.size(); ++k) each.push_back(Term::input(k));
  results = reduce_terms(reducer, each, results, results[0].shape(), AxisSet().set(0), dtype);
  for (Tensor& result : results) result = reshaped(result, left);
  return results;
}

Tensor Gpu::reduce(Reducer reducer, const Tensor& x, AxisSet axes, const Shape& shape) {
  const Term itself = Term::input(0);
  const DType dtype = x.dtype() == DType::boolean ? DType::i64 : x.dtype();
  return reshaped(reduce_terms(reducer, {&itself, 1}, {x}, x.shape(), axes, dtype)[0], shape);
}

RowResults Gpu::map_rows(const RowFormula& formula) {
  const Tensor& x = formula.inputs[0];
  if (x.rank() > 0 && x.size(-1) > longest_fused_row) return Backend::map_rows(formula);
  RowResults results;
  if (formula.of_elements) results.of_elements = blank(x.shape(), x.dtype());
  for (std::size_t k = 0; k < formula.of_rows.size(); ++k)
    results.of_rows.push_back(blank(resized(x.shape(), -1, 1), x.dtype()));
  const AxisSet last = x.rank() == 0 ? AxisSet() : AxisSet().set(x.rank() - 1);
  LineKernel(*this, "rows", formula, x.shape(), last, x.dtype()).run(results);
  return results;
}

ChannelMeans Gpu::channel_means(const Tensor& a, const Tensor& a_origin, const Tensor& b,
                                const Tensor& b_origin) {
  const Size channels = a.size(1);
  const Shape layout = resized(std::vector<Size>(a.rank(), 1), 1, channels);
  const double share = static_cast<double>(channels) / static_cast<double>(a.numel());
  const Term first = (Term::input(0) - Term::input(1)) * share;
  const std::array terms{first, first * (Term::input(2) - Term::input(3))};
  const std::vector<Tensor> means = reduce_terms(
      Reducer::sum, terms, {a, reshaped(a_origin, layout), b, reshaped(b_origin, layout)},
      a.shape(), ~AxisSet().set(1), widest_float());
  return {reshaped(means[0], {channels}), reshaped(means[1], {channels})};
}

Tensor Gpu::running_sums(const Tensor& x, Size axis) {
  if (x.rank() == 0) return value_of(x);
  Tensor y = blank(x.shape(), x.dtype());
  // Each lane has one element of a tile, and adds those ever further before it.
  Launch(*this, "running_sums", x.shape(), AxisSet().set(axis))
      .read("x", x)
      .write("y", y)
      .for_each_line([&] {
        return fmt::format("\n  typedef {} total;", total_type(x.dtype())) + R"(
  IN_LOCAL total* shared = (IN_LOCAL total*)scratch;
  total carried = 0;
  counter tile = 0;
  do {
    const counter i = tile + lane;
    total own = i < last ? x(x_along(i)) : 0;
    int reach = 1;
    do {
      BARRIER;
      shared[thread] = own;
      BARRIER;
      if (lane >= reach) own += shared[thread - reach * spread];
    } while ((reach *= 2) < 2 * lanes);
    if (i < last) set_y(y_along(i), carried + own);
    carried += shared[thread + (lanes - 1 - lane) * spread];
  } while ((tile += lanes) < length);
  BARRIER;)";
      });
  return y;
}

}  // namespace spool::detail::gpu
