#pragma once

#include <set>

#include <spool/train/loader.hpp>
#include <spool/train/progress.hpp>

#include "resnet.hpp"

// Fine-tuning a ResNet on a folder that has a folder of pictures for each class.
namespace pretrained {

struct PictureFolder {
  explicit PictureFolder(const std::filesystem::path& root) {
    for (const auto& folder : visible_in(root)) {
      const std::size_t before = files.size();
      for (const auto& file : visible_in(folder)) {
        std::string extension = file.extension();
        for (char& c : extension)
          c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
        if (extension == ".png" || extension == ".jpg" || extension == ".jpeg")
          files.emplace_back(file, std::ssize(classes));
      }
      if (files.size() > before) classes.push_back(folder.filename());
    }
    if (classes.size() < 2)
      throw Error(root.string() +
                  " needs a folder of PNG or JPEG files for each of two classes or more");
  }

  /// In order, so that a run repeats on any file system.
  static std::set<std::filesystem::path> visible_in(const std::filesystem::path& folder) {
    std::set<std::filesystem::path> paths;
    if (!is_directory(folder)) return paths;
    for (const auto& entry : std::filesystem::directory_iterator(folder)) {
      if (!entry.path().filename().string().starts_with('.')) paths.insert(entry);
    }
    return paths;
  }

  std::vector<std::string> classes;
  /// Each with its class.
  std::vector<std::pair<std::filesystem::path, Size>> files;
};

/// A square of a picture, at the size and in the units that the model was trained on.
struct Cropper {
  explicit Cropper(const Config& config)
      : side(config.get<Size>("pretrained_cfg/input_size/2")),
        centre(config.get<std::vector<float>>("pretrained_cfg/mean")),
        spread(config.get<std::vector<float>>("pretrained_cfg/std")) {}

  /// For training, the square is anywhere, and may be mirrored.
  Tensor operator()(const std::filesystem::path& file, bool is_random) const {
    Tensor x = io::load_image(file, {.channels = 3});
    const Size length = (7 * std::min(x.size(1), x.size(2)) + 7) / 8;
    for (const Size axis : {1, 2}) {
      const Size spare = x.size(axis) - length,
                 start = is_random ? Size(randint(spare + 1, {}).item()) : spare / 2;
      x = slice(x, axis, start, start + length);
    }
    x = adaptive_avg_pool2d(x, side);
    if (is_random && rand({}).item() < 0.5) x = flip(x, 2);
    return (x - tensor(centre, {3, 1, 1})) / tensor(spread, {3, 1, 1});
  }

  Size side;
  std::vector<float> centre, spread;
};

/// Trains the last stage and a new head, on four pictures in five. Returns the accuracy on the
/// fifth.
inline double fine_tune(ResNet& model, const PictureFolder& data, const Cropper& crop, Size steps,
                        Size batch_size, double lr) {
  decltype(data.files) taught, held_out;
  for (std::size_t k = 0; k < data.files.size(); ++k)
    (k % 5 == 1 ? held_out : taught).push_back(data.files[k]);
  const auto examples_of = [&](const auto& files, bool is_random) {
    return [&, is_random](Size index) {
      return std::pair(crop(files[index].first, is_random), tensor(files[index].second));
    };
  };

  // The model stays in evaluation mode, since a small batch would spoil BatchNorm's statistics.
  nn::freeze(model);
  nn::unfreeze(model.layer4);
  model.fc = nn::Linear(512, std::ssize(data.classes));
  optim::AdamW optimizer({.lr = lr});
  optimizer.adjust(model.layer4, [](auto& options) { options.lr /= 30; });
  Batches batches(std::ssize(taught), batch_size);
  Loader loader(batches, examples_of(taught, true));
  ProgressBar bar("fine-tuning", steps);
  for (Size step = 0; step < steps; ++step) {
    const auto [pictures, labels] = loader.next();
    const Tensor loss = cross_entropy(model(pictures), labels);
    optimizer.step(model, backward(loss));
    bar.advance("loss " + std::to_string(loss.item()));
  }

  const NoGrad no_grad;
  Batches tests(std::ssize(held_out), batch_size, {.shuffle = false});
  double right = 0;
  for (Loader tester(tests, examples_of(held_out, false)); tests.epoch() == 0;) {
    const auto [pictures, labels] = tester.next();
    right += sum(argmax(model(pictures), 1) == labels).item();
  }
  return right / static_cast<double>(held_out.size());
}

}  // namespace pretrained
