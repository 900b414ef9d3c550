#pragma once

#include <map>

#include <spool/tensor/io/detail/pickle.hpp>

/// What `torch.save` says of its tensors. Their elements lie elsewhere in the file, in storages.
namespace spool::detail {

struct PickledStorage {
  std::string key;
  /// As PyTorch names it: `FloatStorage`, or `uint16`.
  std::string dtype;
  /// In elements of that.
  Size count;
  /// In the oldest files, a storage may be part of another.
  Size start = 0;

  static PickledStorage of(const pickle::Value& reference);
  Size item_bytes() const;
};

struct PickledTensor {
  /// Why it cannot be read, if it cannot. That is an error only if it is wanted.
  std::string obstacle;
  std::string storage = {};
  Encoding encoding = {};
  /// All in elements.
  Size storage_size = 0, offset = 0;
  Shape shape = {}, strides = {};
  bool is_negated = false;
};

/// By the keys and positions that lead to each, joined by dots. `size` is the pickle's, in opcodes.
std::map<std::string, PickledTensor> tensors_in_pickle(const pickle::Value& root, Size size);

}  // namespace spool::detail
