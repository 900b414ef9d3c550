#include "case.hpp"

// torch.nn's and torch.optim's names and options, in terms of spool's.
namespace conformance {
namespace {

using Args = const Arguments&;

/// Lets a module with any call signature be held, and visited, as a Layer.
template <class Module>
struct Held {
  Module module;
  Tensor operator()(const Tensor& x) const { return x; }
  void visit(nn::Visitor& visitor) const { module.visit(visitor); }
};

template <class Module>
AnyModule with_call(const Module& module, auto call) {
  return {{Held<Module>{module}}, [=](Args a) -> Tensors { return call(module, a); }};
}

AnyModule plain(const auto& module) {
  return with_call(module, [](const auto& m, Args a) { return Tensors{m(a["input"])}; });
}

nn::Nonlinearity nonlinearity(Args c) {
  return static_cast<nn::Nonlinearity>(c.choice("nonlinearity", {"tanh", "relu"}));
}

template <class Cell>
Cell cell(Args c) {
  return {c.integer("input_size", 0),
          c.integer("hidden_size", 0),
          {c.flag("bias", true), nonlinearity(c)}};
}

template <class Layer>
Layer recurrent(Args c) {
  return {c.integer("input_size", 0),
          c.integer("hidden_size", 0),
          {c.integer("num_layers", 1), nonlinearity(c), c.flag("bias", true), c.flag("batch_first"),
           c.number("dropout", 0), c.flag("bidirectional"), c.integer("proj_size", 0)}};
}

constexpr auto call_cell = [](const auto& m, Args a) { return Tensors{m(a["input"], a["h"])}; };

constexpr auto call_recurrent = [](const auto& m, Args a) {
  const auto [output, h] = m(a["input"], a["h"], a.sizes("lengths"));
  return Tensors{output, h};
};

template <class Norm>
AnyModule batch_norm(Args c) {
  return plain(
      Norm(c.integer("num_features", 0), {c.number("eps", 1e-5), c.number("momentum", 0.1)}));
}

nn::ConvLayerOptions conv_layer_options(Args c) {
  const Size2 padding = c.pair("padding").value_or(0);
  return {c.pair("stride").value_or(1),
          {padding.height, padding.width},
          c.pair("output_padding").value_or(0),
          c.pair("dilation").value_or(1),
          c.integer("groups", 1),
          c.flag("bias", true)};
}

template <class Conv>
AnyModule convolution(Args c, auto kernel) {
  return plain(Conv(c.integer("in_channels", 0), c.integer("out_channels", 0), kernel,
                    conv_layer_options(c)));
}

template <class Conv>
AnyModule convolution_3d(Args c) {
  return plain(
      Conv(c.integer("in_channels", 0), c.integer("out_channels", 0), triple(c, "kernel_size", 0),
           {triple(c, "stride", 1), triple(c, "padding", 0), triple(c, "output_padding", 0),
            triple(c, "dilation", 1), c.integer("groups", 1), c.flag("bias", true)}));
}

template <class Layer>
Layer transformer(Args c) {
  return {c.integer("d_model", 0),
          c.integer("nhead", 0),
          {c.integer("dim_feedforward", 2048), c.number("dropout", 0.1),
           c.choice("activation", {"relu", "gelu"}) == 0 ? relu : gelu,
           c.number("layer_norm_eps", 1e-5), c.flag("batch_first"), c.flag("norm_first")}};
}

AnyModule encoder(Args c) {
  return with_call(transformer<nn::TransformerEncoderLayer>(c), [](const auto& m, Args a) {
    return Tensors{m(a["src"], {a["src_key_padding_mask"]})};
  });
}

AnyModule decoder(Args c) {
  return with_call(transformer<nn::TransformerDecoderLayer>(c), [](const auto& m, Args a) {
    return Tensors{
        m(a["tgt"], a["memory"], {.mask = a["tgt_mask"]}, {a["memory_key_padding_mask"]})};
  });
}

AnyModule attention(Args c) {
  const nn::MultiheadAttention layer(
      c.integer("embed_dim", 0), c.integer("num_heads", 0),
      {c.number("dropout", 0), c.flag("bias", true), c.flag("batch_first")});
  return with_call(layer, [](const auto& m, Args a) {
    return Tensors{m(a["query"], a["key"], a["value"], {a["key_padding_mask"]})};
  });
}

const std::map<std::string, std::function<AnyModule(Args)>> modules{
    {"Affine",
     [](Args c) {
       return plain(nn::Affine(c.integer("in_features", 0), c.integer("out_features", 0)));
     }},
    {"AvgPool1d",
     [](Args c) { return plain(nn::AvgPool1d(c.integer("kernel_size", 0), averaging(c))); }},
    {"AvgPool2d",
     [](Args c) { return plain(nn::AvgPool2d(c.pair("kernel_size").value(), averaging(c))); }},
    {"BatchNorm1d", batch_norm<nn::BatchNorm1d>},
    {"BatchNorm2d", batch_norm<nn::BatchNorm2d>},
    {"Conv1d", [](Args c) { return convolution<nn::Conv1d>(c, c.integer("kernel_size", 0)); }},
    {"Conv2d", [](Args c) { return convolution<nn::Conv2d>(c, c.pair("kernel_size").value()); }},
    {"ConvTranspose1d",
     [](Args c) { return convolution<nn::ConvTranspose1d>(c, c.integer("kernel_size", 0)); }},
    {"ConvTranspose2d",
     [](Args c) { return convolution<nn::ConvTranspose2d>(c, c.pair("kernel_size").value()); }},
    {"Dropout", [](Args c) { return plain(nn::Dropout(c.number("p", 0.5))); }},
    {"Embedding",
     [](Args c) {
       return plain(nn::Embedding(c.integer("num_embeddings", 0), c.integer("embedding_dim", 0),
                                  {c.integer("padding_idx")}));
     }},
    {"Flatten", [](Args) { return plain(nn::Flatten()); }},
    {"GeluLayer",
     [](Args c) {
       return plain(nn::GeluLayer(c.integer("in_features", 0), c.integer("out_features", 0),
                                  {.normalize = true}));
     }},
    {"GroupNorm",
     [](Args c) {
       return plain(nn::GroupNorm(c.integer("num_groups", 0), c.integer("num_channels", 0),
                                  {c.number("eps", 1e-5)}));
     }},
    {"GRU", [](Args c) { return with_call(recurrent<nn::GRU>(c), call_recurrent); }},
    {"GRUCell", [](Args c) { return with_call(cell<nn::GRUCell>(c), call_cell); }},
    {"LSTM",
     [](Args c) {
       return with_call(recurrent<nn::LSTM>(c), [](const nn::LSTM& m, Args a) {
         const auto [output, state] = m(a["input"], {a["h"], a["c"]}, a.sizes("lengths"));
         return Tensors{output, state.h, state.c};
       });
     }},
    {"LSTMCell",
     [](Args c) {
       return with_call(cell<nn::LSTMCell>(c), [](const nn::LSTMCell& m, Args a) {
         const nn::LSTMState state = m(a["input"], {a["h"], a["c"]});
         return Tensors{state.h, state.c};
       });
     }},
    {"LayerNorm",
     [](Args c) {
       return plain(nn::LayerNorm1D(c.integer("normalized_shape", 0), {c.number("eps", 1e-5)}));
     }},
    {"Linear",
     [](Args c) {
       return plain(nn::Linear(c.integer("in_features", 0), c.integer("out_features", 0),
                               {c.flag("bias", true)}));
     }},
    {"MaxPool1d",
     [](Args c) { return plain(nn::MaxPool1d(c.integer("kernel_size", 0), maximizing(c))); }},
    {"MaxPool2d",
     [](Args c) { return plain(nn::MaxPool2d(c.pair("kernel_size").value(), maximizing(c))); }},
    {"AdaptiveAvgPool1d",
     [](Args c) { return plain(nn::AdaptiveAvgPool1d(c.integer("output_size", 0))); }},
    {"AdaptiveAvgPool2d",
     [](Args c) { return plain(nn::AdaptiveAvgPool2d(c.pair("output_size").value())); }},
    {"AdaptiveAvgPool3d",
     [](Args c) { return plain(nn::AdaptiveAvgPool3d(triple(c, "output_size", 0))); }},
    {"AdaptiveMaxPool1d",
     [](Args c) { return plain(nn::AdaptiveMaxPool1d(c.integer("output_size", 0))); }},
    {"AdaptiveMaxPool2d",
     [](Args c) { return plain(nn::AdaptiveMaxPool2d(c.pair("output_size").value())); }},
    {"AdaptiveMaxPool3d",
     [](Args c) { return plain(nn::AdaptiveMaxPool3d(triple(c, "output_size", 0))); }},
    {"AvgPool3d",
     [](Args c) { return plain(nn::AvgPool3d(triple(c, "kernel_size", 0), averaging_3d(c))); }},
    {"MaxPool3d",
     [](Args c) { return plain(nn::MaxPool3d(triple(c, "kernel_size", 0), maximizing_3d(c))); }},
    {"BatchNorm3d", batch_norm<nn::BatchNorm3d>},
    {"Conv3d", convolution_3d<nn::Conv3d>},
    {"ConvTranspose3d", convolution_3d<nn::ConvTranspose3d>},
    {"PixelShuffle",
     [](Args c) { return plain(nn::PixelShuffle(c.integer("upscale_factor", 0))); }},
    {"Upsample", [](Args c) { return plain(nn::Upsample(interpolating(c))); }},
    {"MultiheadAttention", attention},
    {"Residual",
     [](Args c) {
       return plain(nn::Residual(nn::Linear(c.integer("width", 0), c.integer("width", 0))));
     }},
    {"RMSNorm",
     [](Args c) {
       return plain(nn::RMSNorm(c.integer("normalized_shape", 0), {c.number("eps")}));
     }},
    {"RNN", [](Args c) { return with_call(recurrent<nn::RNN>(c), call_recurrent); }},
    {"RNNCell", [](Args c) { return with_call(cell<nn::RNNCell>(c), call_cell); }},
    {"Sequential",
     [](Args c) {
       const Size width = c.integer("width", 0);
       return plain(nn::Sequential{nn::Linear(width, width), tanh, nn::Linear(width, 1)});
     }},
    {"TransformerDecoderLayer", decoder},
    {"TransformerEncoderLayer", encoder},
};

template <class Options>
Options adam_options(Args c) {
  const Options o;
  return {c.number("lr", o.lr),
          c.has("betas") ? c.raw("betas").get<std::array<double, 2>>() : o.betas,
          c.number("eps", o.eps), c.number("weight_decay", o.weight_decay), c.flag("amsgrad")};
}

}  // namespace

AnyModule make_module(const std::string& name, const Arguments& config, DType dtype) {
  if (!modules.contains(name)) throw Error("unknown module " + name);
  const DefaultDType same_dtype(dtype);
  return modules.at(name)(config);
}

std::unique_ptr<optim::Optimizer> make_optimizer(const std::string& name, const Arguments& config) {
  using namespace optim;
  const auto given = [&](const char* option, double fallback = 0) {
    return config.number(option, fallback);
  };
  if (name == "Adam") return std::make_unique<Adam>(adam_options<AdamOptions>(config));
  if (name == "AdamW") return std::make_unique<AdamW>(adam_options<AdamWOptions>(config));
  if (const SGDOptions o; name == "SGD") {
    return std::make_unique<SGD>(SGDOptions{given("lr", o.lr), given("momentum"),
                                            given("dampening"), given("weight_decay"),
                                            config.flag("nesterov")});
  }
  if (const RMSpropOptions o; name == "RMSprop") {
    return std::make_unique<RMSprop>(RMSpropOptions{given("lr", o.lr), given("alpha", o.alpha),
                                                    given("eps", o.eps), given("weight_decay"),
                                                    given("momentum"), config.flag("centered")});
  }
  if (const AdagradOptions o; name == "Adagrad") {
    return std::make_unique<Adagrad>(
        AdagradOptions{given("lr", o.lr), given("lr_decay"), given("weight_decay"),
                       given("initial_accumulator_value"), given("eps", o.eps)});
  }
  if (const MuonOptions o; name == "Muon") {
    return std::make_unique<Muon>(
        MuonOptions{given("lr", o.lr), given("weight_decay", o.weight_decay),
                    given("momentum", o.momentum), config.flag("nesterov", true)});
  }
  if (const AdafactorOptions o; name == "Adafactor") {
    return std::make_unique<Adafactor>(AdafactorOptions{
        .lr = given("lr", o.lr), .d = given("d", o.d), .weight_decay = given("weight_decay")});
  }
  throw Error("unknown optimizer " + name);
}

}  // namespace conformance
