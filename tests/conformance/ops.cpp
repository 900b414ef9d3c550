#include "case.hpp"

// PyTorch's names and arguments, in terms of spool's.
namespace conformance {
namespace {

using Args = const Arguments&;
using Op = std::function<Tensor(Args)>;

const std::map<std::string, Tensor (*)(const Tensor&)> unary{{"abs", abs},
                                                             {"acos", acos},
                                                             {"asin", asin},
                                                             {"atan", atan},
                                                             {"ceil", ceil},
                                                             {"cos", cos},
                                                             {"cosh", cosh},
                                                             {"digamma", digamma},
                                                             {"erf", erf},
                                                             {"erfc", erfc},
                                                             {"exp", exp},
                                                             {"expm1", expm1},
                                                             {"floor", floor},
                                                             {"gelu_tanh", gelu_tanh},
                                                             {"isfinite", isfinite},
                                                             {"isinf", isinf},
                                                             {"isnan", isnan},
                                                             {"lgamma", lgamma},
                                                             {"log", log},
                                                             {"log1p", log1p},
                                                             {"logical_not", logical_not},
                                                             {"logsigmoid", logsigmoid},
                                                             {"mish", mish},
                                                             {"neg", neg},
                                                             {"reciprocal", reciprocal},
                                                             {"relu", relu},
                                                             {"round", round},
                                                             {"rsqrt", rsqrt},
                                                             {"sigmoid", sigmoid},
                                                             {"sign", sign},
                                                             {"silu", silu},
                                                             {"sin", sin},
                                                             {"sinh", sinh},
                                                             {"softplus", softplus},
                                                             {"sqrt", sqrt},
                                                             {"square", square},
                                                             {"tan", tan},
                                                             {"tanh", tanh},
                                                             {"acosh", acosh},
                                                             {"asinh", asinh},
                                                             {"atanh", atanh},
                                                             {"erfinv", erfinv},
                                                             {"exp2", exp2},
                                                             {"hardswish", hardswish},
                                                             {"log10", log10},
                                                             {"log2", log2},
                                                             {"relu6", relu6},
                                                             {"trunc", trunc}};

const std::map<std::string, Tensor (*)(const Operand&, const Operand&)> binary{
    {"add", add},
    {"atan2", atan2},
    {"div", div},
    {"eq", eq},
    {"ge", ge},
    {"gt", gt},
    {"le", le},
    {"logaddexp", logaddexp},
    {"lt", lt},
    {"maximum", maximum},
    {"minimum", minimum},
    {"mul", mul},
    {"ne", ne},
    {"pow", pow},
    {"sub", sub},
    {"hypot", hypot},
    {"remainder", remainder},
    {"xlogy", xlogy}};

const std::map<std::string, Tensor (*)(const Tensor&, const Tensor&)> of_two_tensors{
    {"logical_and", logical_and}, {"logical_or", logical_or},
    {"logical_xor", logical_xor}, {"kron", kron},
    {"matmul", matmul},           {"outer", outer}};

const std::map<std::string, Tensor (*)(const Tensor&, const Axes&, const ReduceOptions&)>
    reductions{
        {"all", all},   {"amax", amax}, {"amin", amin}, {"any", any}, {"logsumexp", logsumexp},
        {"mean", mean}, {"prod", prod}, {"sum", sum}};

const std::map<std::string, Tensor (*)(const Tensor&, Size)> along_an_axis{
    {"cumprod", cumprod},           {"cumsum", cumsum},   {"log_softmax", log_softmax},
    {"logcumsumexp", logcumsumexp}, {"softmax", softmax}, {"unsqueeze", unsqueeze}};

Size dim(Args a) { return a.integer("dim", 0); }
ReduceOptions keepdim(Args a) { return {a.flag("keepdim")}; }
VarianceOptions spread(Args a) { return {a.number("correction", 1), a.flag("keepdim")}; }
Reduction reduction(Args a) {
  return static_cast<Reduction>(a.choice("reduction", {"mean", "sum", "none", "batchmean"}));
}

ClassLossOptions classes(Args a) {
  return {a["input"].rank() == 1 ? 0 : 1, a["weight"], a.integer("ignore_index", -100),
          reduction(a), a.number("label_smoothing", 0)};
}

ConvOptions sliding(Args a) {
  ConvOptions options{.stride = a.pair("stride").value_or(1),
                      .dilation = a.pair("dilation").value_or(1),
                      .groups = a.integer("groups", 1)};
  if (a.has("padding") && a.raw("padding").is_string()) {
    if (a.choice("padding", {"valid", "same"}) == 1) options.padding = Padding::same();
  } else if (const auto padding = a.pair("padding")) {
    options.padding = {padding->height, padding->width};
  }
  return options;
}

template <auto& Conv>
Tensor run_transposed(Args a) {
  const ConvOptions o = sliding(a);
  return Conv(a["input"], a["weight"], a["bias"],
              {o.stride, o.padding, a.pair("output_padding").value_or(0), o.groups, o.dilation});
}

Tensor run_clamp_min(Args a) {
  return a.with_operand("min", [&](const Operand& low) { return clamp_min(a["input"], low); });
}

Tensor run_clamp_max(Args a) {
  return a.with_operand("max", [&](const Operand& high) { return clamp_max(a["input"], high); });
}

Tensor run_clamp(Args a) {
  if (!a.has("min")) return run_clamp_max(a);
  if (!a.has("max")) return run_clamp_min(a);
  return a.with_operand("min", [&](const Operand& low) {
    return a.with_operand("max", [&](const Operand& high) { return clamp(a["input"], low, high); });
  });
}

const std::map<std::string, Op> single{
    {"argmax", [](Args a) { return argmax(a["input"], a.integer("dim"), keepdim(a)); }},
    {"argmin", [](Args a) { return argmin(a["input"], a.integer("dim"), keepdim(a)); }},
    {"avg_pool1d",
     [](Args a) { return avg_pool1d(a["input"], a.integer("kernel_size").value(), averaging(a)); }},
    {"avg_pool2d",
     [](Args a) { return avg_pool2d(a["input"], a.pair("kernel_size").value(), averaging(a)); }},
    {"batch_norm",
     [](Args a) {
       return batch_norm(a["input"], a["running_mean"], a["running_var"], a["weight"], a["bias"],
                         a.number("eps", 1e-5))
           .output;
     }},
    {"binary_cross_entropy_with_logits",
     [](Args a) {
       return binary_cross_entropy_with_logits(a["input"], a["target"],
                                               {a["weight"], a["pos_weight"], reduction(a)});
     }},
    {"broadcast_to", [](Args a) { return broadcast_to(a["input"], a.sizes("shape")); }},
    {"cat", [](Args a) { return cat(a.list("tensors"), dim(a)); }},
    {"cholesky", [](Args a) { return linalg::cholesky(a["A"], {a.flag("upper")}); }},
    {"clamp", run_clamp},
    {"clamp_max", run_clamp_max},
    {"clamp_min", run_clamp_min},
    {"conv1d", [](Args a) { return conv1d(a["input"], a["weight"], a["bias"], sliding(a)); }},
    {"conv2d", [](Args a) { return conv2d(a["input"], a["weight"], a["bias"], sliding(a)); }},
    {"conv_transpose1d", run_transposed<conv_transpose1d>},
    {"conv_transpose2d", run_transposed<conv_transpose2d>},
    {"cross_entropy", [](Args a) { return cross_entropy(a["input"], a["target"], classes(a)); }},
    {"det", [](Args a) { return linalg::det(a["A"]); }},
    {"diag_embed",
     [](Args a) {
       return diag_embed(a["input"], a.integer("offset", 0), a.integer("dim1", -2),
                         a.integer("dim2", -1));
     }},
    {"diagonal",
     [](Args a) {
       return diagonal(a["input"], a.integer("offset", 0), a.integer("dim1", 0),
                       a.integer("dim2", 1));
     }},
    {"dropout",
     [](Args a) { return dropout(a["input"], a.number("p", 0.5), a.flag("training", true)); }},
    {"eigvalsh",
     [](Args a) {
       a.choice("UPLO", {"L", "U"});  // spool takes only symmetric matrices, for which both agree.
       return linalg::eigvalsh(a["A"]);
     }},
    {"einsum",
     [](Args a) { return einsum(a.raw("equation").get<std::string>(), a.list("tensors")); }},
    {"elu", [](Args a) { return elu(a["input"], a.number("alpha", 1)); }},
    {"embedding",
     [](Args a) { return embedding(a["indices"], a["weight"], {a.integer("padding_idx")}); }},
    {"flatten",
     [](Args a) {
       return flatten(a["input"], a.integer("start_dim", 0), a.integer("end_dim", -1));
     }},
    {"flip", [](Args a) { return flip(a["input"], a.sizes("dims")); }},
    {"gather", [](Args a) { return gather(a["input"], dim(a), a["index"]); }},
    {"gelu",
     [](Args a) {
       return a.choice("approximate", {"none", "tanh"}) == 0 ? gelu(a["input"])
                                                             : gelu_tanh(a["input"]);
     }},
    {"group_norm",
     [](Args a) {
       return group_norm(a["input"], a.integer("num_groups", 1), a["weight"], a["bias"],
                         a.number("eps", 1e-5));
     }},
    {"huber_loss",
     [](Args a) {
       return huber_loss(a["input"], a["target"], {reduction(a), a.number("delta", 1)});
     }},
    {"index_add",
     [](Args a) {
       return index_add(a["input"], dim(a), a["index"], a["source"], a.number("alpha", 1));
     }},
    {"index_select", [](Args a) { return index_select(a["input"], dim(a), a["index"]); }},
    {"inv", [](Args a) { return linalg::inv(a["A"]); }},
    {"kl_div",
     [](Args a) { return kl_div(a["input"], a["target"], {reduction(a), a.flag("log_target")}); }},
    {"l1_loss", [](Args a) { return l1_loss(a["input"], a["target"], {reduction(a)}); }},
    {"layer_norm",
     [](Args a) {
       return layer_norm(a["input"], a.sizes("normalized_shape"), a["weight"], a["bias"],
                         a.number("eps", 1e-5));
     }},
    {"leaky_relu", [](Args a) { return leaky_relu(a["input"], a.number("negative_slope", 0.01)); }},
    {"linear", [](Args a) { return linear(a["input"], a["weight"], a["bias"]); }},
    {"lstsq", [](Args a) { return linalg::lstsq(a["A"], a["B"]); }},
    {"masked_fill",
     [](Args a) {
       return a.with_operand("value", [&](const Operand& value) {
         return masked_fill(a["input"], a["mask"], value);
       });
     }},
    {"masked_select", [](Args a) { return masked_select(a["input"], a["mask"]); }},
    {"max_pool1d",
     [](Args a) {
       return max_pool1d(a["input"], a.integer("kernel_size").value(), maximizing(a));
     }},
    {"max_pool2d",
     [](Args a) { return max_pool2d(a["input"], a.pair("kernel_size").value(), maximizing(a)); }},
    {"mse_loss", [](Args a) { return mse_loss(a["input"], a["target"], {reduction(a)}); }},
    {"nll_loss", [](Args a) { return nll_loss(a["input"], a["target"], classes(a)); }},
    {"normalize", [](Args a) { return normalize(a["input"]); }},
    {"one_hot", [](Args a) { return one_hot(a["input"], a.integer("num_classes").value()); }},
    {"pad",
     [](Args a) {
       const std::size_t mode = a.choice("mode", {"constant", "reflect", "replicate", "circular"});
       return mode == 0 ? pad(a["input"], a.sizes("pad"), a.number("value", 0))
                        : pad(a["input"], a.sizes("pad"), static_cast<PadMode>(mode - 1));
     }},
    {"permute", [](Args a) { return permute(a["input"], a.sizes("dims")); }},
    {"pinv", [](Args a) { return linalg::pinv(a["A"]); }},
    {"polygamma", [](Args a) { return polygamma(a.raw("n").get<int>(), a["input"]); }},
    {"repeat_interleave",
     [](Args a) {
       return repeat_interleave(a["input"], tensor(a.sizes("repeats")), a.integer("dim"));
     }},
    {"reshape", [](Args a) { return reshape(a["input"], a.sizes("shape")); }},
    {"rms_norm",
     [](Args a) {
       return rms_norm(a["input"], a.sizes("normalized_shape"), a["weight"], a.number("eps"));
     }},
    {"roll", [](Args a) { return roll(a["input"], a.sizes("shifts"), a.sizes("dims")); }},
    {"rotary_embedding",
     [](Args a) {
       return rotary_embedding(
           a["input"], {a.integer("offset", 0), a.number("base", 10'000),
                        static_cast<RotaryPairing>(a.choice("pairing", {"halves", "neighbours"}))});
     }},
    {"scaled_dot_product_attention",
     [](Args a) {
       return scaled_dot_product_attention(
           a["query"], a["key"], a["value"],
           {a["attn_mask"], a.flag("is_causal"), 0, a.number("scale")});
     }},
    {"scatter_add", [](Args a) { return scatter_add(a["input"], dim(a), a["index"], a["src"]); }},
    {"select", [](Args a) { return select(a["input"], dim(a), a.integer("index", 0)); }},
    {"slice",
     [](Args a) {
       return slice(a["input"], dim(a), a.integer("start"), a.integer("end"), a.integer("step", 1));
     }},
    {"solve", [](Args a) { return linalg::solve(a["A"], a["B"]); }},
    {"solve_triangular",
     [](Args a) {
       return linalg::solve_triangular(
           a["A"], a["B"], {a.flag("upper"), a.flag("left", true), a.flag("unitriangular")});
     }},
    {"squeeze", [](Args a) { return squeeze(a["input"], a.sizes("dim")); }},
    {"stack", [](Args a) { return stack(a.list("tensors"), dim(a)); }},
    {"std", [](Args a) { return stddev(a["input"], a.sizes("dim"), spread(a)); }},
    {"svdvals", [](Args a) { return linalg::svdvals(a["A"]); }},
    {"tile", [](Args a) { return tile(a["input"], a.sizes("dims")); }},
    {"to",
     [](Args a) {
       return to(a["input"], a.choice("dtype", {"i64", "bool"}) == 0 ? DType::i64 : DType::boolean);
     }},
    {"transpose",
     [](Args a) { return transpose(a["input"], a.integer("dim0", 0), a.integer("dim1", 1)); }},
    {"tril", [](Args a) { return tril(a["input"], a.integer("diagonal", 0)); }},
    {"triu", [](Args a) { return triu(a["input"], a.integer("diagonal", 0)); }},
    {"var", [](Args a) { return var(a["input"], a.sizes("dim"), spread(a)); }},
    {"vector_norm",
     [](Args a) {
       return vector_norm(a["input"], a.number("ord", 2), a.sizes("dim"), keepdim(a));
     }},
    {"with_slice",
     [](Args a) {
       return with_slice(a["input"], {Slice{a.integer("start"), a.integer("end")}}, a["value"]);
     }},
};

Tensors both(const auto& pair) {
  const auto& [first, second] = pair;
  return {first, second};
}

// The sign of each vector is arbitrary, so it is multiplied by the first element of its left one.
Tensors run_eigh(Args a) {
  const auto [values, vectors] = linalg::eigh(a["A"]);
  return {values, vectors * slice(vectors, -2, 0, 1)};
}

Tensors run_svd(Args a) {
  const auto [u, s, vh] = linalg::svd(a["A"]);
  const Tensor first = slice(u, -2, 0, 1);
  return {u * first, s, vh * transpose(first)};
}

const std::map<std::string, std::function<Tensors(Args)>> several{
    {"chunk", [](Args a) { return chunk(a["input"], a.integer("chunks", 1), dim(a)); }},
    {"eigh", run_eigh},
    {"qr", [](Args a) { return both(linalg::qr(a["A"])); }},
    {"slogdet", [](Args a) { return both(linalg::slogdet(a["A"])); }},
    {"sort",
     [](Args a) { return both(sort(a["input"], a.integer("dim", -1), {a.flag("descending")})); }},
    {"split",
     [](Args a) {
       return a.raw("sizes").is_array() ? split(a["input"], a.sizes("sizes"), dim(a))
                                        : split(a["input"], a.integer("sizes", 1), dim(a));
     }},
    {"svd", run_svd},
    {"topk",
     [](Args a) {
       return both(
           topk(a["input"], a.integer("k", 1), a.integer("dim", -1), {a.flag("largest", true)}));
     }},
    {"unbind", [](Args a) { return unbind(a["input"], dim(a)); }},
};

Tensor on_operands(Args a, const auto& op) {
  return a.with_operand("input", [&](const Operand& x) {
    return a.with_operand("other", [&](const Operand& y) { return op(x, y); });
  });
}

}  // namespace

AvgPoolOptions averaging(const Arguments& args) {
  return {args.pair("stride"), args.pair("padding").value_or(0), args.flag("ceil_mode"),
          args.flag("count_include_pad", true), args.integer("divisor_override")};
}

MaxPoolOptions maximizing(const Arguments& args) {
  return {args.pair("stride"), args.pair("padding").value_or(0), args.pair("dilation").value_or(1),
          args.flag("ceil_mode")};
}

Tensors run_op(const std::string& name, const Arguments& args) {
  if (unary.contains(name)) return {unary.at(name)(args["input"])};
  if (binary.contains(name)) return {on_operands(args, binary.at(name))};
  if (name == "where")
    return {on_operands(
        args, [&](const Operand& x, const Operand& y) { return where(args["condition"], x, y); })};
  if (of_two_tensors.contains(name)) return {of_two_tensors.at(name)(args["input"], args["other"])};
  if (reductions.contains(name))
    return {reductions.at(name)(args["input"], args.sizes("dim"), keepdim(args))};
  if (along_an_axis.contains(name)) return {along_an_axis.at(name)(args["input"], dim(args))};
  if (single.contains(name)) return {single.at(name)(args)};
  if (several.contains(name)) return several.at(name)(args);
  if (auto results = run_research_op(name, args)) return *std::move(results);
  throw Error("unknown op " + name);
}

}  // namespace conformance
