#pragma once

#include "folder.hpp"

// He et al., "Deep Residual Learning for Image Recognition", 2015, at 18 or 34 layers. The fields
// have the names that timm and torchvision give them.
namespace pretrained {

inline nn::Conv2d convolution(Size in, Size out, Size side, Size stride = 1) {
  return {in, out, side, {.stride = stride, .padding = side / 2, .bias = false}};
}

struct ResNet {
  /// Where the channels double, the sides halve.
  struct Block {
    Block(Size in, Size out)
        : conv1(convolution(in, out, 3, out / in)),
          conv2(convolution(out, out, 3)),
          bn1(out),
          bn2(out) {
      if (in != out) downsample = {convolution(in, out, 1, 2), nn::BatchNorm2d(out)};
    }

    Tensor operator()(const Tensor& x) const {
      return relu(bn2(conv2(relu(bn1(conv1(x))))) + downsample(x));
    }

    nn::Conv2d conv1, conv2;
    nn::BatchNorm2d bn1, bn2;
    nn::Sequential downsample;
    SPOOL_FIELDS(conv1, bn1, conv2, bn2, downsample)
  };

  nn::Conv2d conv1 = convolution(3, 64, 7, 2);
  nn::BatchNorm2d bn1{64};
  nn::Sequential layer1, layer2, layer3, layer4;
  nn::Linear fc;
  SPOOL_FIELDS(conv1, bn1, layer1, layer2, layer3, layer4, fc)

  /// From `[batch, 3, height, width]` to the logits of the classes.
  Tensor operator()(const Tensor& images) const {
    const Tensor x = max_pool2d(relu(bn1(conv1(images))), 3, {.stride = 2, .padding = 1});
    return fc(mean(layer4(layer3(layer2(layer1(x)))), {2, 3}));
  }

  explicit ResNet(const Config& config) : fc(512, config.get<Size>("num_classes")) {
    config.require("model_args", nlohmann::json::object());
    config.require("global_pool", "avg");
    const auto name = config.get<std::string>("architecture");
    const bool is_deep = name == "resnet34";
    if (!is_deep && name != "resnet18") config.fail(name + " is neither resnet18 nor resnet34");
    layer1 = stage(64, 64, is_deep ? 3 : 2);
    layer2 = stage(64, 128, is_deep ? 4 : 2);
    layer3 = stage(128, 256, is_deep ? 6 : 2);
    layer4 = stage(256, 512, is_deep ? 3 : 2);
  }

  static nn::Sequential stage(Size in, Size out, Size depth) {
    nn::Sequential blocks{Block(in, out)};
    while (std::ssize(blocks.layers) < depth) blocks.layers.emplace_back(Block(out, out));
    return blocks;
  }

  static nn::LoadOptions naming() { return {}; }
};

}  // namespace pretrained
