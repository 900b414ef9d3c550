// What torch.save writes: a zip of a pickle and its storages or, before PyTorch 1.6, a run of
// pickles and then the storages.

#include <spool/tensor/io/detail/catalogue.hpp>
#include <spool/tensor/io/detail/pickled_tensors.hpp>
#include <spool/tensor/io/detail/zip.hpp>
#include <spool/tensor/primitives/arithmetic.hpp>
#include <spool/tensor/primitives/primitives.hpp>

namespace spool::detail {
namespace {

/// The storages of one file.
struct Storages {
  /// Throws if there is no such key.
  std::function<std::uint64_t(const std::string& key)> bytes_in;
  std::function<Tensor(const std::string& key, const Encoding&, const Shape&, Conversion)> read;
};

/// Reads one storage once for all the tensors that lie in it, and lets go of it after the last.
class SharedStorage {
 public:
  void expect_reader() { ++readers_left_; }

  Tensor read(const PickledTensor& x, const Storages& storages, Conversion conversion) {
    const bool is_whole =
        x.shape.numel() == x.storage_size && x.strides == row_major_strides(x.shape);
    if (!elements_.defined() || elements_.dtype() != conversion(x.encoding.dtype()))
      elements_ = storages.read(x.storage, x.encoding, is_whole ? x.shape : Shape{x.storage_size},
                                conversion);
    const Tensor all = --readers_left_ > 0 ? elements_ : std::exchange(elements_, {});
    Tensor value =
        is_whole && all.shape() == x.shape ? all : layout::view(all, x.shape, x.strides, x.offset);
    if (!x.is_negated) return value;
    return converted(primitives::multiplied(converted(value, DType::f64), -1.0), value.dtype());
  }

 private:
  Size readers_left_ = 0;
  Tensor elements_;
};

Catalogue catalogue_of(const std::filesystem::path& path,
                       const std::map<std::string, PickledTensor>& tensors, Storages given) {
  const auto storages = std::make_shared<Storages>(std::move(given));
  std::map<std::tuple<std::string, Encoding::Kind, int>, std::shared_ptr<SharedStorage>> shared;
  Catalogue catalogue;
  for (const auto& entry : tensors) {
    const PickledTensor& x = entry.second;
    auto& storage = shared[{x.storage, x.encoding.kind, x.encoding.bytes}];
    if (!storage) storage = std::make_shared<SharedStorage>();
    storage->expect_reader();
    if (x.obstacle.empty() &&
        std::cmp_not_equal(storages->bytes_in(x.storage) / x.encoding.bytes, x.storage_size)) {
      fail("{}: its storage has {} bytes, but should have {} elements of {}", entry.first,
           storages->bytes_in(x.storage), x.storage_size, x.encoding.bytes);
    }
    catalogue.readers[entry.first] = [=, name = entry.first](Conversion conversion) {
      return naming(path.string() + ": " + name, [&] {
        if (!x.obstacle.empty()) fail("{}", x.obstacle);
        return storage->read(x, *storages, conversion);
      });
    };
  }
  return catalogue;
}

Catalogue open_zipped_pickle(const std::filesystem::path& path) {
  const auto zip = std::make_shared<ZipReader>(path);
  const std::string first = zip->members().empty() ? "" : zip->members().begin()->first;
  const std::string folder = first.substr(0, first.find('/') + 1);
  if (zip->members().contains(folder + "constants.pkl"))
    fail("it is TorchScript; in Python, save torch.jit.load(path).state_dict() instead");
  const bool is_big = zip->members().contains(folder + "byteorder") &&
                      zip->open(folder + "byteorder")->read_text(3) == "big";
  const auto input = zip->open(folder + "data.pkl");
  pickle::Reader reader(*input);
  const pickle::Value root = reader.next();
  if (input->remaining() == 0) input->require_end();
  const auto read = [=](const std::string& key, Encoding encoding, const Shape& shape,
                        Conversion conversion) {
    if (is_big) encoding.order = std::endian::big;
    const auto member = zip->open(folder + "data/" + key);
    Tensor elements = read_elements(*member, encoding, shape, conversion);
    if (member->remaining() == 0) member->require_end();
    return elements;
  };
  return catalogue_of(
      path, tensors_in_pickle(root, reader.opcodes()),
      {[=](const std::string& key) { return zip->member(folder + "data/" + key).size; }, read});
}

Catalogue open_plain_pickles(const std::filesystem::path& path) {
  const auto file = std::make_shared<FileInput>(path);
  pickle::Reader reader(*file);
  // A magic number, a version, and a description of the machine.
  for (int count = 0; count < 3; ++count) reader.next();
  const pickle::Value root = reader.next(), keys = reader.next();
  std::map<std::string, Size> item_bytes;
  for (const pickle::Value& reference : reader.persistent()) {
    const auto parts = pickle::elements_of(reference.object->parts[0]);
    if (parts.empty() || pickle::text_of(parts[0]) != "storage") continue;
    const PickledStorage storage = PickledStorage::of(reference);
    item_bytes[storage.key] = storage.item_bytes();
  }
  // Each storage is the number of its elements, and then those.
  std::map<std::string, std::pair<std::uint64_t, std::uint64_t>> extents;
  std::uint64_t start = file->position() - reader.unused();
  const std::uint64_t end = size_of_file(path);
  for (const pickle::Value& listed : pickle::elements_of(keys)) {
    const std::string key(pickle::text_of(listed));
    if (!item_bytes.contains(key)) fail("it lists the storage {}, which nothing uses", key);
    std::array<char, 8> length{};
    file->read_at(std::exchange(start, start + length.size()), length);
    const std::uint64_t count = integer_at(length.data(), length.size(), std::endian::little);
    if (count > (end - start) / item_bytes[key]) fail("it is cut short, in the storage {}", key);
    extents[key] = {start, count * item_bytes[key]};
    start += count * item_bytes[key];
  }
  const auto bytes_in = [=](const std::string& key) {
    if (!extents.contains(key)) fail("it lacks the storage {}", key);
    return extents.at(key).second;
  };
  const auto read = [=](const std::string& key, const Encoding& encoding, const Shape& shape,
                        Conversion conversion) {
    return read_elements_at(*file, extents.at(key).first, encoding, shape, conversion);
  };
  return catalogue_of(path, tensors_in_pickle(root, reader.opcodes()), {bytes_in, read});
}

}  // namespace

Catalogue open_torch(const std::filesystem::path& path) {
  return naming(path, [&] {
    return FileInput(path).read_text(2) == "PK" ? open_zipped_pickle(path)
                                                : open_plain_pickles(path);
  });
}

}  // namespace spool::detail
