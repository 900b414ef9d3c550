#include <spool/autograd/ops.hpp>
#include <spool/autograd/parameters/nested.hpp>
#include <spool/nn/attention.hpp>
#include <spool/nn/convolution.hpp>
#include <spool/nn/detail/builtin_layers.hpp>
#include <spool/nn/embedding.hpp>
#include <spool/nn/recurrent.hpp>

// A name here never changes its meaning: new behaviour gets a new version.
namespace spool::detail {
namespace {

using Config = const nn::LayerConfig&;

Size width(Config c, const std::string& name) { return c.get<Size>(name, nn::infer); }
double rate(Config c) { return c.get<double>("dropout", 0); }
double epsilon(Config c) { return c.get<double>("epsilon", 1e-5); }

/// A batch-first recurrent layer as a function: to its output at every step, or to its final `h`.
template <class Inner>
struct SequenceReader {
  explicit SequenceReader(Config c)
      : inner(width(c, "in"), c.get<Size>("hidden"),
              {.num_layers = c.get<Size>("num_layers", 1),
               .batch_first = true,
               .dropout = rate(c),
               .bidirectional = c.get<bool>("bidirectional", false)}),
        last(c.get<bool>("last", false)) {}

  Tensor operator()(const Tensor& x) const {
    const auto result = inner(x);
    if (!last) return result.output;
    const Tensor h = tensors_in(result.state)[0];
    return inner.options().bidirectional ? cat({h[-2], h[-1]}, -1) : h[-1];
  }

  void visit(nn::Visitor& visitor) const { inner.visit(visitor); }

  Inner inner;
  bool last;
};

template <class Conv, class Kernel>
nn::Layer convolution(Config c) {
  const auto padding = c.get<Size2>("padding", 0);
  return Conv(width(c, "in"), c.get<Size>("out"), c.get<Kernel>("kernel"),
              {.stride = c.get<Size2>("stride", 1),
               .padding = {padding.height, padding.width},
               .output_padding = c.get<Size2>("output_padding", 0),
               .dilation = c.get<Size2>("dilation", 1),
               .groups = c.get<Size>("groups", 1),
               .bias = c.get<bool>("bias", true)});
}

template <class Pool>
nn::Layer pooling(Config c) {
  const auto kernel = c.get<decltype(Pool::kernel)>("kernel");
  return Pool(kernel,
              {.stride = c.get<Size2>("stride", kernel), .padding = c.get<Size2>("padding", 0)});
}

template <class Norm>
nn::Layer normalizing(Config c) {
  return Norm(width(c, "channels"), {epsilon(c), c.get<double>("momentum", 0.1)});
}

nn::Layer transformer(Config c) {
  return nn::TransformerEncoderLayer(c.get<Size>("width"), c.get<Size>("heads"),
                                     {.dim_feedforward = c.get<Size>("dim_feedforward", 2048),
                                      .dropout = c.get<double>("dropout", 0.1),
                                      .batch_first = true,
                                      .norm_first = c.get<bool>("norm_first", false)});
}

nn::Layer reshaping(Config c) {
  return [each = c.get<Shape>("shape")](const Tensor& x) {
    Shape shape = each;
    shape.insert(0, x.size(0));
    return reshape(x, shape);
  };
}

nn::LayerBuilder plain(Tensor (*function)(const Tensor&)) {
  return [=](Config) { return function; };
}

}  // namespace

std::map<std::string, nn::LayerBuilder> builtin_layers() {
  return {
      {"Linear.v1",
       [](Config c) {
         return nn::Linear(width(c, "in"), width(c, "out"), {.bias = c.get<bool>("bias", true)});
       }},
      {"Affine.v1",
       [](Config c) {
         return nn::Affine(width(c, "in"), width(c, "out"),
                           {rate(c), c.get<double>("drop_factor", 1)});
       }},
      {"Gelu.v1",
       [](Config c) {
         return nn::GeluLayer(width(c, "in"), width(c, "out"),
                              {c.get<bool>("normalize", false), rate(c)});
       }},
      {"Embedding.v1",
       [](Config c) { return nn::Embedding(c.get<Size>("vocabulary"), c.get<Size>("width")); }},
      {"Dropout.v1", [](Config c) { return nn::Dropout(c.get<double>("p", 0.5)); }},
      {"LayerNorm.v1", [](Config c) { return nn::LayerNorm1D(width(c, "width"), {epsilon(c)}); }},
      {"RMSNorm.v1", [](Config c) { return nn::RMSNorm(width(c, "width"), {epsilon(c)}); }},
      {"GroupNorm.v1",
       [](Config c) {
         return nn::GroupNorm(c.get<Size>("groups"), width(c, "channels"), {epsilon(c)});
       }},
      {"BatchNorm1d.v1", normalizing<nn::BatchNorm1d>},
      {"BatchNorm2d.v1", normalizing<nn::BatchNorm2d>},
      {"Conv1d.v1", convolution<nn::Conv1d, Size>},
      {"Conv2d.v1", convolution<nn::Conv2d, Size2>},
      {"ConvTranspose1d.v1", convolution<nn::ConvTranspose1d, Size>},
      {"ConvTranspose2d.v1", convolution<nn::ConvTranspose2d, Size2>},
      {"MaxPool1d.v1", pooling<nn::MaxPool1d>},
      {"AvgPool1d.v1", pooling<nn::AvgPool1d>},
      {"MaxPool2d.v1", pooling<nn::MaxPool2d>},
      {"AvgPool2d.v1", pooling<nn::AvgPool2d>},
      {"RNN.v1", [](Config c) { return SequenceReader<nn::RNN>(c); }},
      {"LSTM.v1", [](Config c) { return SequenceReader<nn::LSTM>(c); }},
      {"GRU.v1", [](Config c) { return SequenceReader<nn::GRU>(c); }},
      {"TransformerEncoderLayer.v1", transformer},
      {"Sequential.v1", [](Config c) { return c.get<nn::Sequential>("layers"); }},
      {"Residual.v1", [](Config c) { return nn::Residual(c.get<nn::Sequential>("layers")); }},
      {"Flatten.v1", [](Config) { return nn::Flatten(); }},
      {"Reshape.v1", reshaping},
      {"ReLU.v1", plain(relu)},
      {"Sigmoid.v1", plain(sigmoid)},
      {"SiLU.v1", plain(silu)},
      {"Tanh.v1", plain(tanh)},
  };
}

}  // namespace spool::detail
