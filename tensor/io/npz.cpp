#include <deque>

#include <spool/tensor/io/detail/catalogue.hpp>
#include <spool/tensor/io/detail/format.hpp>
#include <spool/tensor/io/detail/npy.hpp>
#include <spool/tensor/io/detail/replacement.hpp>
#include <spool/tensor/io/detail/zip.hpp>
#include <spool/tensor/io/files.hpp>

namespace spool::io {

using detail::fail;

namespace {

constexpr std::string_view extension = ".npy";

void write_zip(const std::filesystem::path& path, const TensorMap& tensors) {
  // libzip reads these only when it closes the archive.
  std::deque<std::pair<std::string, Tensor>> contents;
  detail::Zip zip = detail::open_zip(path, ZIP_CREATE | ZIP_TRUNCATE);
  for (const auto& [name, x] : tensors) {
    if (name.find('\0') != std::string::npos || name.size() > 65000)
      fail("the name \"{}\" is too long, or has a NUL", detail::printable(name.substr(0, 40)));
    auto& [header, values] = contents.emplace_back(detail::npy_header(x), detail::packed(x));
    const std::array<zip_buffer_fragment_t, 2> parts{
        {{reinterpret_cast<zip_uint8_t*>(header.data()), header.size()},
         {detail::writable<zip_uint8_t>(values), detail::bytes_of(values).size()}}};
    zip_source_t* source = zip_source_buffer_fragment(zip.get(), parts.data(), parts.size(), 0);
    const zip_int64_t index = source == nullptr
                                  ? -1
                                  : zip_file_add(zip.get(), (name + std::string(extension)).c_str(),
                                                 source, ZIP_FL_ENC_UTF_8);
    if (index < 0) zip_source_free(source);
    if (index < 0 || zip_set_file_compression(zip.get(), index, ZIP_CM_STORE, 0) != 0)
      fail("cannot add \"{}\": {}", name, zip_strerror(zip.get()));
  }
  if (zip_close(zip.get()) != 0) fail("cannot write it: {}", zip_strerror(zip.get()));
  std::ignore = zip.release();
}

}  // namespace

TensorMap load_npz(const std::filesystem::path& path, const ReadOptions& options) {
  return detail::open_npz(path).read_all(options).tensors;
}

void save_npz(const std::filesystem::path& path, const TensorMap& tensors) {
  detail::naming(path, [&] {
    const detail::Replacement file(path);
    if (tensors.empty()) {
      file.append("PK\5\6" + std::string(18, '\0'));  // libzip would delete an empty archive.
    } else {
      write_zip(file.path(), tensors);
    }
    file.commit();
  });
}

}  // namespace spool::io

namespace spool::detail {

Catalogue open_npz(const std::filesystem::path& path) {
  return naming(path, [&] {
    require_format(path, Format::npz);
    const auto zip = std::make_shared<ZipReader>(path);
    Catalogue catalogue;
    for (const auto& member : zip->members()) {
      std::string name = member.first;
      if (name.ends_with(io::extension)) name.resize(name.size() - io::extension.size());
      if (catalogue.readers.contains(name)) fail("it holds \"{}\" twice", name);
      catalogue.readers[name] = [=](Conversion conversion) {
        return naming(path.string() + ": " + member.first,
                      [&] { return read_npy(*zip->open(member.first), conversion); });
      };
    }
    return catalogue;
  });
}

}  // namespace spool::detail
