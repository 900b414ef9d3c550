#include <algorithm>

#include <nlohmann/json.hpp>

#include <spool/tensor/io/detail/catalogue.hpp>
#include <spool/tensor/io/detail/format.hpp>
#include <spool/tensor/io/detail/input.hpp>
#include <spool/tensor/io/detail/replacement.hpp>
#include <spool/tensor/io/files.hpp>

namespace spool::io {

using detail::Encoding;
using detail::fail;
using nlohmann::json;

namespace {

using enum Encoding::Kind;
using NamedEncoding = std::pair<std::string_view, Encoding>;

constexpr const char* metadata_key = "__metadata__";
constexpr std::array<NamedEncoding, 13> encodings{{{"BOOL", {boolean, 1}},
                                                   {"F16", {ieee_float, 2}},
                                                   {"BF16", {brain_float, 2}},
                                                   {"F32", {ieee_float, 4}},
                                                   {"F64", {ieee_float, 8}},
                                                   {"I8", {signed_integer, 1}},
                                                   {"I16", {signed_integer, 2}},
                                                   {"I32", {signed_integer, 4}},
                                                   {"I64", {signed_integer, 8}},
                                                   {"U8", {unsigned_integer, 1}},
                                                   {"U16", {unsigned_integer, 2}},
                                                   {"U32", {unsigned_integer, 4}},
                                                   {"U64", {unsigned_integer, 8}}}};

struct Item {
  std::string name, dtype;
  /// None for a dtype that spool does not read, which is an error only if the tensor is wanted.
  std::optional<Encoding> encoding;
  Shape shape;
  /// Its first byte and the one past its last, from the end of the header.
  std::pair<Size, Size> extent;
};

Shape sizes_in(const json& list) {
  Shape sizes;
  for (const json& size : list.get_ref<const json::array_t&>()) {
    if (!size.is_number_unsigned() || size.get<Size>() < 0)
      fail("a size or an offset is not a whole number below 2^63");
    sizes.push_back(size.get<Size>());
  }
  return sizes;
}

Item item_from(const std::string& name, const json& description) {
  const auto dtype = description.at("dtype").get<std::string>();
  const auto* known = std::ranges::find(encodings, dtype, &NamedEncoding::first);
  const auto encoding = known == encodings.end() ? std::nullopt : std::optional(known->second);
  const Shape shape = sizes_in(description.at("shape")),
              offsets = sizes_in(description.at("data_offsets"));
  if (offsets.size() != 2 || offsets[1] < offsets[0] ||
      (encoding && offsets[1] - offsets[0] != shape.numel() * encoding->bytes)) {
    fail("the offsets {} do not span a {}{} tensor", offsets, dtype, shape);
  }
  return {name, dtype, encoding, shape, {offsets[0], offsets[1]}};
}

detail::Catalogue read_catalogue(const std::filesystem::path& path) {
  const auto file = std::make_shared<detail::FileInput>(path);
  detail::Input& input = *file;
  const json header = json::parse(input.read_text(input.read_integer(8)));
  detail::Catalogue catalogue;
  std::vector<Item> items;
  for (const auto& entry : header.get_ref<const json::object_t&>()) {
    detail::naming(entry.first, [&] {
      if (entry.first != metadata_key) return items.push_back(item_from(entry.first, entry.second));
      if (!entry.second.is_null()) entry.second.get_to(catalogue.metadata);
    });
  }
  std::ranges::sort(items, {}, &Item::extent);
  Size end = 0;
  for (const Item& item : items) {
    if (item.extent.first != end)
      fail("{} starts at byte {} of the data, but what comes before it ends at {}", item.name,
           item.extent.first, end);
    end = item.extent.second;
  }
  input.require(end);
  if (std::cmp_greater(input.remaining(), end))
    fail("it has {} bytes of data, but its header describes {}", input.remaining(), end);
  for (const Item& item : items) {
    catalogue.readers[item.name] = [=, start = file->position()](detail::Conversion conversion) {
      return detail::naming(path, [&] {
        if (!item.encoding)
          fail("{}: its dtype is {}, which spool does not read", item.name, item.dtype);
        return detail::read_elements_at(*file, start + item.extent.first, *item.encoding,
                                        item.shape, conversion);
      });
    };
  }
  return catalogue;
}

}  // namespace

Archive load_safetensors(const std::filesystem::path& path, const ReadOptions& options) {
  return detail::open_safetensors(path).read_all(options);
}

void save_safetensors(const std::filesystem::path& path, const TensorMap& tensors,
                      const Metadata& metadata) {
  detail::naming(path, [&] {
    if (tensors.contains(metadata_key)) fail("the format reserves the name {}", metadata_key);
    // With the widest elements first, every tensor is aligned in the file.
    std::vector<std::pair<std::string, Tensor>> order(tensors.begin(), tensors.end());
    std::ranges::sort(order, {}, [](const auto& item) {
      return std::pair(-detail::item_size(item.second.dtype()), item.first);
    });
    json header = json::object();
    if (!metadata.empty()) header[metadata_key] = metadata;
    Size end = 0;
    for (const auto& [name, x] : order) {
      const Size start = std::exchange(end, end + x.numel() * detail::item_size(x.dtype()));
      header[name] = {
          {"dtype",
           std::ranges::find(encodings, Encoding::of(x.dtype()), &NamedEncoding::second)->first},
          {"shape", std::vector(x.shape().begin(), x.shape().end())},
          {"data_offsets", {start, end}}};
    }
    std::string text = header.dump();
    text.append(-text.size() % 8, ' ');
    const std::uint64_t length = text.size();
    if (length > detail::largest_header)
      fail("its header would be past the limit of {} MiB", detail::largest_header >> 20);

    const detail::Replacement file(path);
    file.append(std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + text);
    for (const auto& [name, x] : order) file.append(detail::bytes_of(detail::packed(x)));
    file.commit();
  });
}

}  // namespace spool::io

namespace spool::detail {

Catalogue open_safetensors(const std::filesystem::path& path) {
  return naming(path, [&] {
    require_format(path, Format::safetensors);
    return io::read_catalogue(path);
  });
}

}  // namespace spool::detail
