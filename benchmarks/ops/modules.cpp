#include <fstream>

#include <nlohmann/json.hpp>

#include "cases.hpp"

using namespace distributions;

namespace {

/// Steps eight weights like `x`, each with `x` for its gradient.
template <class Optimizer>
std::function<Tensor()> steps_of(Optimizer optimizer, const Tensor& x) {
  std::vector<Parameter> weights;
  Gradients gradients;
  while (weights.size() < 8) gradients.set(weights.emplace_back(x), x);
  return [=, own = std::make_shared<Optimizer>(std::move(optimizer))] {
    own->step(weights, gradients);
    return x;
  };
}

Tensor quartic_by(optim::LBFGS optimizer, const Tensor& x) {
  const EnableGrad recording;
  const std::array model{Parameter(x)};
  optimizer.step(model, [&] { return sum(square(square(model[0]))); });
  return x;
}

std::filesystem::path saved_as(const std::string& format, const Tensor& x) {
  std::filesystem::path path = scratch_file("saved." + format);
  if (format == "npy") io::save_npy(path, x);
  if (format == "npz") io::save_npz(path, {{"x", x}});
  if (format == "safetensors") io::save_safetensors(path, {{"x", x}});
  if (format == "idx") {
    std::ofstream file(path, std::ios::binary);
    file.write("\0\0\10\1", 4);
    for (const int shift : {24, 16, 8, 0}) file.put(static_cast<char>(x.numel() >> shift));
    for (const Size byte : x.to_vector<Size>()) file.put(static_cast<char>(byte));
  }
  return path;
}

/// The peer writes it, when it is asked on the standard output.
std::filesystem::path peer_file(const std::string& name, const Tensor& x) {
  io::save_npy(scratch_file("sample.npy"), x);
  std::cout << nlohmann::json{{"write", scratch_file(name)}, {"from", scratch_file("sample.npy")}}
            << '\n'
            << std::flush;
  std::string line;
  std::getline(std::cin, line);
  return scratch_file(name);
}

}  // namespace

// clang-format off
void add_modules(Cases& cases) {
  cases.family = "layers";
  const Forms rows = ON(f32({127, 251})) + ON(f32({1, 251})), steps = ON(f32({37, 16, 64})), cells = ON(f32({16, 64}));
  const Forms signals = ON(f32({5, 16, 503})), maps = ON(f32({5, 16, 27, 29})), volumes = ON(f32({2, 16, 9, 11, 10}));
  CASE_WITH(m = nn::Linear(251, 97), rows, "m = nn.Linear(251, 97); m(x)", m(x));
  CASE_WITH(m = nn::Affine(251, 97), rows, "m = nn.Linear(251, 97); m(x)", m(x));
  CASE_WITH(m = nn::GeluLayer(251, 97), rows, "m = nn.Sequential(nn.Linear(251, 97), nn.GELU()); m(x)", m(x));
  CASE_WITH(m = nn::Embedding(10'007, 64), ON(below(10'007, {32, 61})), "m = nn.Embedding(10007, 64); m(x)", m(x));
  CASE_WITH(m = nn::Dropout(0.1), rows, "m = nn.Dropout(0.1); m(x)", m(x));
  CASE_WITH(m = nn::LayerNorm1D(251), rows, "m = nn.LayerNorm(251); m(x)", m(x));
  CASE_WITH(m = nn::RMSNorm(251), rows, "m = nn.RMSNorm(251); m(x)", m(x));
  CASE_WITH(m = nn::GroupNorm(4, 16), maps, "m = nn.GroupNorm(4, 16); m(x)", m(x));
  CASE_WITH(m = nn::RNNCell(64, 97), cells, "m = nn.RNNCell(64, 97); m(x)", m(x));
  CASE_WITH(m = nn::GRUCell(64, 97), cells, "m = nn.GRUCell(64, 97); m(x)", m(x));
  CASE_WITH(m = nn::LSTMCell(64, 97), cells, "m = nn.LSTMCell(64, 97); m(x)", m(x));
  CASE_WITH(m = nn::RNN(64, 97), steps, "m = nn.RNN(64, 97); m(x)[0]", m(x).output);
  CASE_WITH(m = nn::GRU(64, 97), steps, "m = nn.GRU(64, 97); m(x)[0]", m(x).output);
  CASE_WITH(m = nn::LSTM(64, 97), steps, "m = nn.LSTM(64, 97); m(x)[0]", m(x).output);
  CASE_WITH(m = nn::BatchNorm1d(16), signals, "m = nn.BatchNorm1d(16); m(x)", m(x));
  CASE_WITH(m = nn::Conv1d(16, 24, 3), signals, "m = nn.Conv1d(16, 24, 3); m(x)", m(x));
  CASE_WITH(m = nn::ConvTranspose1d(16, 24, 3), signals, "m = nn.ConvTranspose1d(16, 24, 3); m(x)", m(x));
  CASE_WITH(m = nn::MaxPool1d(3), signals, "m = nn.MaxPool1d(3); m(x)", m(x));
  CASE_WITH(m = nn::AvgPool1d(3), signals, "m = nn.AvgPool1d(3); m(x)", m(x));
  CASE_WITH(m = nn::AdaptiveAvgPool1d(4), signals, "m = nn.AdaptiveAvgPool1d(4); m(x)", m(x));
  CASE_WITH(m = nn::AdaptiveMaxPool1d(4), signals, "m = nn.AdaptiveMaxPool1d(4); m(x)", m(x));
  CASE_WITH(m = nn::BatchNorm2d(16), maps, "m = nn.BatchNorm2d(16); m(x)", m(x));
  CASE_WITH(m = nn::Conv2d(16, 24, 3), maps, "m = nn.Conv2d(16, 24, 3); m(x)", m(x));
  CASE_WITH(m = nn::ConvTranspose2d(16, 24, 3), maps, "m = nn.ConvTranspose2d(16, 24, 3); m(x)", m(x));
  CASE_WITH(m = nn::MaxPool2d(3), maps, "m = nn.MaxPool2d(3); m(x)", m(x));
  CASE_WITH(m = nn::AvgPool2d(3), maps, "m = nn.AvgPool2d(3); m(x)", m(x));
  CASE_WITH(m = nn::AdaptiveAvgPool2d(4), maps, "m = nn.AdaptiveAvgPool2d(4); m(x)", m(x));
  CASE_WITH(m = nn::AdaptiveMaxPool2d(4), maps, "m = nn.AdaptiveMaxPool2d(4); m(x)", m(x));
  CASE_WITH(m = nn::BatchNorm3d(16), volumes, "m = nn.BatchNorm3d(16); m(x)", m(x));
  CASE_WITH(m = nn::Conv3d(16, 24, 3), volumes, "m = nn.Conv3d(16, 24, 3); m(x)", m(x));
  CASE_WITH(m = nn::ConvTranspose3d(16, 24, 3), volumes, "m = nn.ConvTranspose3d(16, 24, 3); m(x)", m(x));
  CASE_WITH(m = nn::MaxPool3d(3), volumes, "m = nn.MaxPool3d(3); m(x)", m(x));
  CASE_WITH(m = nn::AvgPool3d(3), volumes, "m = nn.AvgPool3d(3); m(x)", m(x));
  CASE_WITH(m = nn::AdaptiveAvgPool3d(4), volumes, "m = nn.AdaptiveAvgPool3d(4); m(x)", m(x));
  CASE_WITH(m = nn::AdaptiveMaxPool3d(4), volumes, "m = nn.AdaptiveMaxPool3d(4); m(x)", m(x));
  CASE_WITH(m = nn::Upsample({.scale_factor = {2}}), maps, "m = nn.Upsample(scale_factor=2); m(x)", m(x));
  CASE_WITH(m = nn::PixelShuffle(2), maps, "m = nn.PixelShuffle(2); m(x)", m(x));
  CASE_WITH(m = nn::Flatten(), maps, "m = nn.Flatten(); m(x)", m(x));
  CASE_WITH(m = nn::MultiheadAttention(64, 4, {.batch_first = true}), steps, "m = nn.MultiheadAttention(64, 4, batch_first=True); m(x, x, x, need_weights=False)[0]", m(x));
  CASE_WITH(m = nn::TransformerEncoderLayer(64, 4, {.dim_feedforward = 128, .dropout = 0, .batch_first = true}), steps, "m = nn.TransformerEncoderLayer(64, 4, 128, 0, batch_first=True); m(x)", m(x));
  CASE_WITH(m = nn::TransformerDecoderLayer(64, 4, {.dim_feedforward = 128, .dropout = 0, .batch_first = true}), steps, "m = nn.TransformerDecoderLayer(64, 4, 128, 0, batch_first=True); m(x, x)", m(x, x));
  CASE_WITH(m = nn::Residual(nn::Sequential(nn::Linear(251, 251), nn::Layer(tanh))), rows, "m = nn.Sequential(nn.Linear(251, 251), nn.Tanh()); x + m(x)", m(x));
  CASE_WITH(m = nn::weight_norm(nn::Linear(251, 97)), rows, "m = nn.utils.parametrizations.weight_norm(nn.Linear(251, 97)); m(x)", m(x));
  CASE_WITH(m = nn::spectral_norm(nn::Linear(251, 97)), rows, "m = nn.utils.parametrizations.spectral_norm(nn.Linear(251, 97)); m(x)", m(x));

  cases.family = "distributions";
  const Forms sizes = ON(f32({503, 61}), f32({503, 61}), constant(f32({503, 61}))) + ON(f32({5}), f32({5}), constant(f32({5})));
  const Forms joint = ON(f32({503, 16}), definite({16, 16}), constant(f32({503, 16})));
  CASE(sizes, "D.Normal(x, y).rsample()", Normal(x, y).rsample());
  CASE(sizes, "D.Normal(x, y).log_prob(z)", Normal(x, y).log_prob(z));
  CASE(sizes, "D.Normal(x, y).entropy()", Normal(x, y).entropy());
  CASE(sizes, "D.kl_divergence(D.Normal(x, y), D.Normal(y, x))", kl_divergence(Normal(x, y), Normal(y, x)));
  CASE(sizes, "D.LogNormal(x, y).rsample()", LogNormal(x, y).rsample());
  CASE(sizes, "D.LogNormal(x, y).log_prob(z)", LogNormal(x, y).log_prob(z));
  CASE(sizes, "D.LogNormal(x, y).entropy()", LogNormal(x, y).entropy());
  CASE(sizes, "D.kl_divergence(D.LogNormal(x, y), D.LogNormal(y, x))", kl_divergence(LogNormal(x, y), LogNormal(y, x)));
  CASE(sizes, "D.Laplace(x, y).rsample()", Laplace(x, y).rsample());
  CASE(sizes, "D.Laplace(x, y).log_prob(z)", Laplace(x, y).log_prob(z));
  CASE(sizes, "D.Laplace(x, y).entropy()", Laplace(x, y).entropy());
  CASE(sizes, "D.kl_divergence(D.Laplace(x, y), D.Laplace(y, x))", kl_divergence(Laplace(x, y), Laplace(y, x)));
  CASE(sizes, "D.Cauchy(x, y).rsample()", Cauchy(x, y).rsample());
  CASE(sizes, "D.Cauchy(x, y).log_prob(z)", Cauchy(x, y).log_prob(z));
  CASE(sizes, "D.Uniform(-x, y).rsample()", Uniform(-x, y).rsample());
  CASE(sizes, "D.Uniform(-x, y).log_prob(z)", Uniform(-x, y).log_prob(z));
  CASE(sizes, "D.Exponential(x).rsample()", Exponential(x).rsample());
  CASE(sizes, "D.Exponential(x).log_prob(z)", Exponential(x).log_prob(z));
  CASE(sizes, "D.StudentT(5 * x, y, x).rsample()", StudentT(5 * x, y, x).rsample());
  CASE(sizes, "D.StudentT(5 * x, y, x).log_prob(z)", StudentT(5 * x, y, x).log_prob(z));
  CASE(sizes, "D.Poisson(5 * x).sample()", Poisson(5 * x).sample());
  CASE(sizes, "D.Poisson(200 * x).sample()", Poisson(200 * x).sample());
  CASE(sizes, "D.Poisson(x).log_prob(z.round())", Poisson(x).log_prob(round(z)));
  CASE(sizes, "D.Independent(D.Normal(x, y), 1).log_prob(z)", Independent(Normal(x, y)).log_prob(z));
  CASE(sizes, "D.MixtureSameFamily(D.Categorical(logits=x), D.Normal(x, y)).sample()", MixtureSameFamily(Categorical::from_logits(x), Normal(x, y)).sample());
  CASE(sizes, "D.MixtureSameFamily(D.Categorical(logits=x), D.Normal(x, y)).log_prob(z[..., 0])", MixtureSameFamily(Categorical::from_logits(x), Normal(x, y)).log_prob(select(z, -1, 0)));
  CASE(sizes, "D.TransformedDistribution(D.Normal(x, y), D.TanhTransform()).log_prob(z)", TransformedDistribution(Normal(x, y), Bijection::tanh()).log_prob(z));
  CASE(sizes, "D.Gamma(x, y).rsample()", Gamma(x, y).rsample());
  CASE(sizes, "D.Gamma(x, y).log_prob(z)", Gamma(x, y).log_prob(z));
  CASE(sizes, "D.Gamma(x, y).entropy()", Gamma(x, y).entropy());
  CASE(sizes, "D.kl_divergence(D.Gamma(x, y), D.Gamma(y, x))", kl_divergence(Gamma(x, y), Gamma(y, x)));
  CASE(sizes, "D.Beta(x, y).rsample()", Beta(x, y).rsample());
  CASE(sizes, "D.Beta(x, y).log_prob(z)", Beta(x, y).log_prob(z));
  CASE(sizes, "D.Beta(x, y).entropy()", Beta(x, y).entropy());
  CASE(sizes, "D.kl_divergence(D.Beta(x, y), D.Beta(y, x))", kl_divergence(Beta(x, y), Beta(y, x)));
  CASE(sizes, "D.Dirichlet(x).rsample()", Dirichlet(x).rsample());
  CASE(sizes, "D.Dirichlet(x).log_prob(z.softmax(-1))", Dirichlet(x).log_prob(softmax(z)));
  CASE(sizes, "D.Dirichlet(x).entropy()", Dirichlet(x).entropy());
  CASE(sizes, "D.kl_divergence(D.Dirichlet(x), D.Dirichlet(x))", kl_divergence(Dirichlet(x), Dirichlet(x)));
  CASE(joint, "D.MultivariateNormal(x, scale_tril=y.tril()).rsample()", MultivariateNormal(x, tril(y)).rsample());
  CASE(joint, "D.MultivariateNormal(x, scale_tril=y.tril()).log_prob(z)", MultivariateNormal(x, tril(y)).log_prob(z));
  CASE(joint, "D.MultivariateNormal(x, scale_tril=y.tril()).entropy()", MultivariateNormal(x, tril(y)).entropy());
  CASE(joint, "D.kl_divergence(D.MultivariateNormal(x, scale_tril=y.tril()), D.MultivariateNormal(x, scale_tril=y.tril()))", kl_divergence(MultivariateNormal(x, tril(y)), MultivariateNormal(x, tril(y))));
  CASE(sizes, "D.Bernoulli(logits=x).sample()", Bernoulli::from_logits(x).sample());
  CASE(sizes, "D.Bernoulli(logits=x).log_prob(z.round())", Bernoulli::from_logits(x).log_prob(round(z)));
  CASE(sizes, "D.Bernoulli(logits=x).entropy()", Bernoulli::from_logits(x).entropy());
  CASE(sizes, "D.kl_divergence(D.Bernoulli(logits=x), D.Bernoulli(logits=x))", kl_divergence(Bernoulli::from_logits(x), Bernoulli::from_logits(x)));
  CASE(ON(f32({503, 61}), below(61, {503})) + ON(f32({5}), below(5, {})), "D.Categorical(logits=x).sample()", Categorical::from_logits(x).sample());
  CASE(ON(f32({503, 61}), below(61, {503})) + ON(f32({5}), below(5, {})), "D.Categorical(logits=x).log_prob(y)", Categorical::from_logits(x).log_prob(y));
  CASE(ON(f32({503, 61}), below(61, {503})) + ON(f32({5}), below(5, {})), "D.Categorical(logits=x).entropy()", Categorical::from_logits(x).entropy());
  CASE(ON(f32({503, 61}), below(61, {503})) + ON(f32({5}), below(5, {})), "D.kl_divergence(D.Categorical(logits=x), D.Categorical(logits=x))", kl_divergence(Categorical::from_logits(x), Categorical::from_logits(x)));

  cases.family = "optimizers";
  const Forms weights = ON(constant(f32({257, 251}))) + ON(constant(f32({7, 5})));
  CASE_WITH(step = steps_of(optim::SGD({.momentum = 0.9}), inputs[0]), weights, "w = weights_like(x); o = torch.optim.SGD(w, momentum=0.9, fused=True); o.step()", step());
  CASE_WITH(step = steps_of(optim::Adam(), inputs[0]), weights, "w = weights_like(x); o = torch.optim.Adam(w, fused=True); o.step()", step());
  CASE_WITH(step = steps_of(optim::AdamW(), inputs[0]), weights, "w = weights_like(x); o = torch.optim.AdamW(w, fused=True); o.step()", step());
  CASE_WITH(step = steps_of(optim::RMSprop(), inputs[0]), weights, "w = weights_like(x); o = torch.optim.RMSprop(w, foreach=True); o.step()", step());
  CASE_WITH(step = steps_of(optim::Adagrad(), inputs[0]), weights, "w = weights_like(x); o = torch.optim.Adagrad(w, fused=True); o.step()", step());
  CASE_WITH(step = steps_of(optim::Adafactor(), inputs[0]), weights, "w = weights_like(x); o = torch.optim.Adafactor(w); o.step()", step());
  CASE_WITH(step = steps_of(optim::Muon(), inputs[0]), weights, "w = weights_like(x); o = torch.optim.Muon(w); o.step()", step());
  CASE(weights, "quartic_by_lbfgs(x)", quartic_by(optim::LBFGS({.max_iter = 10}), x));

  cases.family = "files";
  const Forms arrays = ON(constant(f32({1003, 1003}))) + ON(mask({1003, 1003})) + ON(i64({7, 5}));
  CASE(arrays + ON(constant(transposed(f32({1003, 1003})))), "np.save(path, x.contiguous().numpy())", (io::save_npy(scratch_file("x.npy"), x), x));
  CASE(arrays, "np.savez(path, x=x.numpy())", (io::save_npz(scratch_file("x.npz"), {{"x", x}}), x));
  CASE(arrays, "safetensors.save_file({'x': x}, path)", (io::save_safetensors(scratch_file("x.safetensors"), {{"x", x}}), x));
  CASE_WITH(file = saved_as("npy", inputs[0]), arrays, "np.save(path, x.numpy()); torch.from_numpy(np.load(path + '.npy'))", io::load_npy(file));
  CASE_WITH(file = saved_as("npz", inputs[0]), arrays, "np.savez(path, x=x.numpy()); torch.from_numpy(np.load(path + '.npz')['x'])", io::load_npz(file).at("x"));
  CASE_WITH(file = saved_as("safetensors", inputs[0]), arrays, "safetensors.save_file({'x': x}, path); safetensors.load_file(path)['x'].clone()", io::load_safetensors(file).tensors.at("x"));
  CASE_WITH(file = peer_file("x.pt", inputs[0]), arrays + ON(constant(f32({5003, 5003}))), "torch.save({'x': x}, path); torch.load(path)", io::load(file).tensors.at("x"));
  CASE_WITH(file = peer_file("x.csv", inputs[0]), ON(constant(f64({1'000'000, 4}))) + ON(constant(i64({1'000'000, 4}))) + ON(constant(f64({100, 4}))), "write_sample(path + '.csv', x); pandas.read_csv(path + '.csv')", io::load_csv(file).at("0"));
  const Forms picture = ON(constant(f32({3, 503, 641})));
  CASE_WITH(file = peer_file("x.png", inputs[0]), picture, "write_sample(path + '.png', x); read_picture(path + '.png')", io::load_image(file));
  CASE_WITH(file = peer_file("x.jpg", inputs[0]), picture, "write_sample(path + '.jpg', x); read_picture(path + '.jpg')", io::load_image(file));
  CASE(picture, "write_sample(path + '.png', x)", (io::save_image(scratch_file("x.png"), x), x));
  CASE(picture, "write_sample(path + '.jpg', x)", (io::save_image(scratch_file("x.jpg"), x), x));
  CASE_WITH(file = saved_as("idx", inputs[0]), ON(below(256, {1'000'000})), "x.byte().numpy().tofile(path); torch.from_numpy(np.fromfile(path, np.uint8)).float()", io::load_idx(file, DType::f32));
}
// clang-format on
