// As ops.cpp, for Fourier transforms, sets, volumes, sequences and distributions.

#include "case.hpp"

namespace conformance {
namespace {

namespace d = distributions;

Complex complex_in(const Arguments& a, const std::string& name = "input") {
  const Tensors parts = a.list(name);
  return {parts.at(0), parts.at(1)};
}

fft::Norm norm_in(const Arguments& a) {
  return static_cast<fft::Norm>(a.choice("norm", {"backward", "forward", "ortho"}));
}
fft::Options line_in(const Arguments& a) {
  return {a.integer("n"), a.integer("dim", -1), norm_in(a)};
}
fft::Options2 plane_in(const Arguments& a) { return {a.pair("s"), norm_in(a)}; }

Interpolation mode_in(const Arguments& a, Interpolation fallback) {
  using enum Interpolation;
  constexpr std::array modes{nearest, linear, bilinear, trilinear, bicubic};
  return a.has("mode")
             ? modes.at(a.choice("mode", {"nearest", "linear", "bilinear", "trilinear", "bicubic"}))
             : fallback;
}

Tensors results_of(const Tensor& x) { return {x}; }
Tensors results_of(const Complex& z) { return {z.real, z.imag}; }
Tensors results_of(const Sorted& sorted) { return {sorted.values, sorted.indices}; }

#define CASE(name, ...) {#name, [](const Arguments& a) { return results_of(__VA_ARGS__); }}

// clang-format off
const std::map<std::string, Tensors (*)(const Arguments&)> research_ops{
    CASE(fft, fft::fft(complex_in(a), line_in(a))), CASE(ifft, fft::ifft(complex_in(a), line_in(a))),
    CASE(rfft, fft::rfft(a["input"], line_in(a))), CASE(irfft, fft::irfft(complex_in(a), line_in(a))),
    CASE(fft2, fft::fft2(complex_in(a), plane_in(a))), CASE(ifft2, fft::ifft2(complex_in(a), plane_in(a))),
    CASE(rfft2, fft::rfft2(a["input"], plane_in(a))), CASE(irfft2, fft::irfft2(complex_in(a), plane_in(a))),
    CASE(fftfreq, fft::fftfreq(a.integer("n", 0), a.number("d", 1))), CASE(rfftfreq, fft::rfftfreq(a.integer("n", 0), a.number("d", 1))),
    CASE(fftshift, fft::fftshift(a["input"], a.sizes("dim"))), CASE(ifftshift, fft::ifftshift(a["input"], a.sizes("dim"))),
    CASE(polar, polar(a["abs"], a["angle"])), CASE(conj, conj(complex_in(a))), CASE(angle, angle(complex_in(a))),
    CASE(complex_exp, exp(complex_in(a))), CASE(complex_div, complex_in(a) / complex_in(a, "other")),
    CASE(complex_matmul, matmul(complex_in(a), complex_in(a, "other"))),

    CASE(scatter, scatter(a["input"], a.integer("dim", 0), a["index"], a["src"])),
    CASE(scatter_reduce, scatter_reduce(a["input"], a.integer("dim", 0), a["index"], a["src"],
         static_cast<ScatterReduction>(a.choice("reduce", {"sum", "mean", "amax", "amin"})), {a.flag("include_self", true)})),
    CASE(segment_softmax, segment_softmax(a["input"], a["segments"], a.integer("count", 0))),
    CASE(cdist, cdist(a["x1"], a["x2"], a.number("p", 2))),
    CASE(cosine_similarity, cosine_similarity(a["x1"], a["x2"], a.integer("dim", 1), a.number("eps", 1e-8))),
    CASE(searchsorted, searchsorted(a["sorted_sequence"], a["values"], {a.flag("right")})),

    CASE(interpolate, interpolate(a["input"], interpolating(a))),
    CASE(grid_sample, grid_sample(a["input"], a["grid"], {mode_in(a, Interpolation::linear),
         static_cast<GridPadding>(a.choice("padding_mode", {"zeros", "border", "reflection"})), a.flag("align_corners")})),
    CASE(adaptive_avg_pool1d, adaptive_avg_pool1d(a["input"], a.integer("output_size", 0))),
    CASE(adaptive_max_pool1d, adaptive_max_pool1d(a["input"], a.integer("output_size", 0))),
    CASE(adaptive_avg_pool2d, adaptive_avg_pool2d(a["input"], a.pair("output_size").value())),
    CASE(adaptive_max_pool2d, adaptive_max_pool2d(a["input"], a.pair("output_size").value())),
    CASE(adaptive_avg_pool3d, adaptive_avg_pool3d(a["input"], triple(a, "output_size", 0))),
    CASE(adaptive_max_pool3d, adaptive_max_pool3d(a["input"], triple(a, "output_size", 0))),
    CASE(unfold, unfold(a["input"], a.integer("dim", 0), a.integer("size", 0), a.integer("step", 0))),
    CASE(pixel_shuffle, pixel_shuffle(a["input"], a.integer("upscale_factor", 0))),
    CASE(conv3d, conv3d(a["input"], a["weight"], a["bias"],
         {triple(a, "stride", 1), triple(a, "padding", 0), triple(a, "dilation", 1), a.integer("groups", 1)})),
    CASE(conv_transpose3d, conv_transpose3d(a["input"], a["weight"], a["bias"],
         {triple(a, "stride", 1), triple(a, "padding", 0), triple(a, "output_padding", 0), a.integer("groups", 1), triple(a, "dilation", 1)})),
    CASE(max_pool3d, max_pool3d(a["input"], triple(a, "kernel_size", 0), maximizing_3d(a))),
    CASE(avg_pool3d, avg_pool3d(a["input"], triple(a, "kernel_size", 0), averaging_3d(a))),

    CASE(ctc_loss, ctc_loss(log_softmax(a["input"]), a["targets"], a["input_lengths"], a["target_lengths"],
         {a.integer("blank", 0), static_cast<Reduction>(a.choice("reduction", {"mean", "sum", "none"})), a.flag("zero_infinity")})),
    CASE(cummax, cummax(a["input"], a.integer("dim", 0))),
    CASE(median, median(a["input"], a.integer("dim"), {a.flag("keepdim")})),
    CASE(quantile, quantile(a["input"], a.number("q", 0), a.integer("dim"), {a.flag("keepdim")})),
    CASE(matrix_exp, linalg::matrix_exp(a["input"])), CASE(cholesky_solve, linalg::cholesky_solve(a["input"], a["L"])),
    CASE(cross, cross(a["input"], a["other"], a.integer("dim", -1))), CASE(glu, glu(a["input"], a.integer("dim", -1))),
    CASE(mixture_log_prob, d::MixtureSameFamily(d::Categorical::from_logits(a["logits"]), d::Independent(d::Normal(a["loc"], a["scale"]))).log_prob(a["value"])),
    CASE(squashed_log_prob, d::TransformedDistribution(d::Normal(a["loc"], a["scale"]), d::Bijection::tanh()).log_prob(a["value"])),
    CASE(lerp, a.with_operand("weight", [&](const Operand& weight) { return lerp(a["input"], a["end"], weight); })),
    CASE(nan_to_num, nan_to_num(a["input"], {a.number("nan", 0), a.number("posinf"), a.number("neginf")}))};
// clang-format on

template <class Distribution>
Tensor run_method(const std::string& method, const Arguments& a) {
  const auto made = [&](const std::string& name) {
    const Tensors given = a.list(name);
    if constexpr (requires { Distribution::from_logits; }) {
      return Distribution::from_logits(given.at(0));
    } else if constexpr (std::same_as<Distribution, d::StudentT>) {
      return Distribution(given.at(0), given.at(1), given.at(2));
    } else if constexpr (std::constructible_from<Distribution, Tensor, Tensor>) {
      return Distribution(given.at(0), given.at(1));
    } else {
      return Distribution(given.at(0));
    }
  };
  if (method == "log_prob") return made("parameters").log_prob(a["value"]);
  if constexpr (!std::same_as<Distribution, d::Poisson>) {
    if (method == "entropy") return made("parameters").entropy();
  }
  if constexpr (!std::same_as<Distribution, d::StudentT>) {
    if (method == "kl_divergence") return kl_divergence(made("p"), made("q"));
  }
  throw Error("unknown method " + method);
}

const std::map<std::string, Tensor (*)(const std::string&, const Arguments&)> families{
    {"Normal", run_method<d::Normal>},
    {"LogNormal", run_method<d::LogNormal>},
    {"Laplace", run_method<d::Laplace>},
    {"Cauchy", run_method<d::Cauchy>},
    {"Uniform", run_method<d::Uniform>},
    {"Exponential", run_method<d::Exponential>},
    {"StudentT", run_method<d::StudentT>},
    {"Poisson", run_method<d::Poisson>},
    {"Gamma", run_method<d::Gamma>},
    {"Beta", run_method<d::Beta>},
    {"Dirichlet", run_method<d::Dirichlet>},
    {"Bernoulli", run_method<d::Bernoulli>},
    {"Categorical", run_method<d::Categorical>},
    {"MultivariateNormal", run_method<d::MultivariateNormal>}};

}  // namespace

Size3 triple(const Arguments& args, const std::string& name, Size3 fallback) {
  const std::vector<Size> given = args.sizes(name);
  return given.empty() ? fallback : Size3(given.front(), given[given.size() / 2], given.back());
}

AvgPool3dOptions averaging_3d(const Arguments& args) {
  return {triple(args, "stride", triple(args, "kernel_size", 0)), triple(args, "padding", 0),
          args.flag("ceil_mode"), args.flag("count_include_pad", true),
          args.integer("divisor_override")};
}

MaxPool3dOptions maximizing_3d(const Arguments& args) {
  return {triple(args, "stride", triple(args, "kernel_size", 0)), triple(args, "padding", 0),
          triple(args, "dilation", 1), args.flag("ceil_mode")};
}

InterpolateOptions interpolating(const Arguments& args) {
  std::vector<double> factors;
  if (args.has("scale_factor")) {
    const json& given = args.raw("scale_factor");
    factors =
        given.is_array() ? given.get<std::vector<double>>() : std::vector{given.get<double>()};
  }
  return {args.sizes("size"), factors, mode_in(args, Interpolation::nearest),
          args.flag("align_corners")};
}

std::optional<Tensors> run_research_op(const std::string& name, const Arguments& args) {
  if (research_ops.contains(name)) return research_ops.at(name)(args);
  const std::size_t dot = name.find('.');
  if (dot == std::string::npos || !families.contains(name.substr(0, dot)))
    return run_equation_op(name, args);
  return Tensors{families.at(name.substr(0, dot))(name.substr(dot + 1), args)};
}

}  // namespace conformance
