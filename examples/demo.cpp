// Trains a classifier on Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017; MIT licence).

#include <csignal>

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include <spool/nn/config.hpp>
#include <spool/spool.hpp>
#include <spool/train/metrics.hpp>
#include <spool/train/progress.hpp>
#include <spool/train/resume.hpp>

using namespace spool;
namespace fs = std::filesystem;

namespace {

struct Settings {
  std::string model = "mlp";
  std::string config;
  std::string data = "/usr/share/datasets/fashion-mnist";
  std::string checkpoint = "demo.safetensors";
  std::string log;
  std::string device;
  Size epochs = 0;
  bool resume = false, bf16 = false;
};

/// `[count, 28, 28]` with a mean near 0 and a variance near 1, and `[count]`.
struct Examples {
  Tensor images, labels;
};

Examples read_examples(const fs::path& folder, const std::string& part) {
  const auto read = [&](const std::string& name, DType dtype) {
    const fs::path unpacked = folder / (part + name);
    return io::load_idx(fs::is_regular_file(unpacked) ? unpacked : folder / (part + name + ".gz"),
                        dtype);
  };
  const Tensor images = read("-images-idx3-ubyte", DType::f32),
               labels = read("-labels-idx1-ubyte", DType::i64);
  if (images.rank() != 3 || labels.shape() != Shape{images.size(0)}) {
    throw Error(fmt::format("{}: the {} images are {} but their labels are {}", folder.string(),
                            part, to_string(images.shape()), to_string(labels.shape())));
  }
  return {(images - 73) / 90, labels};
}

/// Reads an image one row at a time.
struct RowReader {
  nn::LSTM lstm{nn::infer, 128, {.batch_first = true}};
  SPOOL_FIELDS(lstm)

  Tensor operator()(const Tensor& images) const { return lstm(images).state.h[0]; }
};

struct Recipe {
  nn::Sequential model;
  Size epochs;
  double lr;
};

Recipe recipe_for(const Settings& settings) {
  using namespace nn;
  if (!settings.config.empty()) return {from_config_file(settings.config), 5, 1e-3};
  if (settings.model == "lstm")
    return {{RowReader{}, LayerNorm1D(128), Linear(128, infer)}, 3, 5e-3};
  if (settings.model == "cnn") {
    const auto one_channel = [](const Tensor& images) { return unsqueeze(images, 1); };
    return {
        {one_channel, Conv2d(1, 16, 3, {.padding = 1}), relu, MaxPool2d(2),
         Conv2d(16, 32, 3, {.padding = 1}), relu, MaxPool2d(2), Flatten(), Linear(infer, infer)},
        4,
        5e-3};
  }
  return {{Flatten(), GeluLayer(infer, 256, {.normalize = true}),
           GeluLayer(256, 256, {.normalize = true}), Affine(256, infer)},
          5,
          1e-3};
}

double accuracy(const nn::Sequential& model, const Examples& examples) {
  const NoGrad no_grad;
  nn::set_training(model, false);
  Batches batches(examples.labels.numel(), 500, {.shuffle = false});
  double correct = 0;
  while (batches.epoch() == 0) {
    const Tensor rows = batches.next();
    correct += sum(argmax(model(examples.images[rows]), -1) == examples.labels[rows]).item();
  }
  return correct / static_cast<double>(batches.count());
}

volatile std::sig_atomic_t interrupted = 0;

int train(const Settings& settings) {
  const Device device = settings.device.empty() ? default_device() : Device::named(settings.device);
  device.allow_bf16(settings.bf16);
  const DefaultDevice there(device);
  std::cout << (device == Device::cpu() ? build_info() : device.description()) << '\n';
  manual_seed(0);
  const Recipe recipe = recipe_for(settings);
  const nn::Sequential& model = recipe.model;
  const Examples training = read_examples(settings.data, "train"),
                 test = read_examples(settings.data, "t10k");
  const Tensor sample = slice(training.images, 0, 0, 2);
  nn::initialize(model, sample, training.labels);
  // Noise breaks the ties in a flat background, at which max pooling has a kink.
  const Tensor noisy = sample + 0.1 * randn(sample.shape());
  const Verdict derivatives = gradcheck(model, noisy), kernels = crosscheck(model, noisy);
  std::cout << nn::summary(model) << derivatives << kernels << std::flush;
  if (!derivatives || !kernels) return 1;

  const Size epochs = settings.epochs > 0 ? settings.epochs : recipe.epochs;
  Batches batches(training.labels.numel(), 128);
  optim::Adam adam;
  optim::Schedule schedule = optim::cosine(recipe.lr, epochs * batches.per_epoch());
  const Training run{model, adam, &schedule, &batches};
  if (settings.resume) load_training(run, settings.checkpoint);
  std::optional<MetricLog> log;
  if (!settings.log.empty()) log.emplace(settings.log);

  std::signal(SIGINT, [](int) { interrupted = 1; });
  while (batches.epoch() < epochs && interrupted == 0) {
    const Size epoch = batches.epoch();
    ProgressBar bar(fmt::format("epoch {}/{}", epoch + 1, epochs), batches.per_epoch(),
                    batches.position % batches.per_epoch());
    while (batches.epoch() == epoch && interrupted == 0) {
      const Tensor rows = batches.next();
      const Tensor loss = cross_entropy(model(training.images[rows]), training.labels[rows]);
      adam.options.lr = schedule.next();
      adam.step(model, backward(loss));
      bar.advance(fmt::format("loss {:.3f}", loss.item()));
      if (log) log->scalar("loss", loss.item(), batches.position);
    }
  }
  if (interrupted != 0) {
    save_training(run, settings.checkpoint);
    fmt::print("saved {} at step {}; add --resume to the same command to go on\n",
               settings.checkpoint, batches.position);
    return 128 + SIGINT;
  }
  fmt::print("test accuracy: {:.4f}\n", accuracy(model, test));
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings;
  CLI::App app("Gradient-checks a model, trains it on Fashion-MNIST and prints its test accuracy.",
               "scripts/demo");
  app.option_defaults()->always_capture_default();
  auto* model = app.add_option("--model", settings.model, "A built-in model")
                    ->check(CLI::IsMember({"mlp", "lstm", "cnn"}));
  app.add_option("--config", settings.config, "A model in JSON, as examples/configs/mlp.json")
      ->excludes(model);
  app.add_option("--epochs", settings.epochs, "By default 5, or 3 for lstm and 4 for cnn")
      ->check(CLI::Range(1, 1'000'000))
      ->default_str("");
  app.add_option("--device", settings.device, "Such as cuda, opencl or cuda:1");
  app.add_flag("--bf16", settings.bf16, "Let products round their factors to bf16");
  app.add_option("--data", settings.data, "The folder with the four IDX files");
  app.add_option("--checkpoint", settings.checkpoint, "Where Ctrl-C saves the run");
  app.add_flag("--resume", settings.resume, "Go on from the checkpoint");
  app.add_option("--log", settings.log, "A folder for TensorBoard");
  CLI11_PARSE(app, argc, argv);
  try {
    return train(settings);
  } catch (const Error& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
