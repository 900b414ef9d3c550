#include <deque>
#include <memory>

#include <zip.h>

#include <spool/tensor/io/detail/catalogue.hpp>
#include <spool/tensor/io/detail/format.hpp>
#include <spool/tensor/io/detail/npy.hpp>
#include <spool/tensor/io/detail/replacement.hpp>
#include <spool/tensor/io/files.hpp>

namespace spool::io {

using detail::fail;

namespace {

using Zip = std::unique_ptr<zip_t, decltype(&zip_discard)>;

constexpr std::string_view extension = ".npy";

Zip open_zip(const std::filesystem::path& path, int flags) {
  int code = 0;
  Zip zip(zip_open(path.c_str(), flags, &code), zip_discard);
  if (zip) return zip;
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::string reason = zip_error_strerror(&error);
  zip_error_fini(&error);
  fail("it is cut short or damaged, or cannot be opened: {}", reason);
}

class MemberInput final : public detail::Input {
 public:
  MemberInput(zip_t* zip, const zip_stat_t& member)
      : Input(member.size), file_(zip_fopen_index(zip, member.index, 0), zip_fclose) {
    if (!file_) fail("{}", zip_strerror(zip));
  }

 private:
  std::size_t read_some(std::span<char> bytes) override {
    const zip_int64_t count = zip_fread(file_.get(), bytes.data(), bytes.size());
    if (count < 0) fail("it is damaged: {}", zip_file_strerror(file_.get()));
    return static_cast<std::size_t>(count);
  }

  std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file_;
};

/// The members, once their claimed sizes are known to be possible in a file of `room` bytes.
std::vector<zip_stat_t> members_of(zip_t* zip, std::uint64_t room) {
  std::vector<zip_stat_t> members(zip_get_num_entries(zip, 0));
  for (zip_uint64_t index = 0; zip_stat_t & member : members) {
    if (zip_stat_index(zip, index++, 0, &member) != 0) fail("{}", zip_strerror(zip));
    if (std::string_view(member.name).ends_with("data.pkl")) detail::refuse_pickle();
    const std::uint64_t expansion =
        member.comp_method == ZIP_CM_STORE ? 1 : detail::largest_expansion;
    if (member.comp_size > room || member.size > member.comp_size * expansion) {
      fail("{} claims {} bytes, more than the file can hold", member.name, member.size);
    }
    room -= member.comp_size;
  }
  std::erase_if(members, [](const zip_stat_t& member) {
    return std::string_view(member.name).ends_with('/') && member.size == 0;
  });
  return members;
}

void write_zip(const std::filesystem::path& path, const TensorMap& tensors) {
  // libzip reads these only when it closes the archive.
  std::deque<std::pair<std::string, Tensor>> contents;
  Zip zip = open_zip(path, ZIP_CREATE | ZIP_TRUNCATE);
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
    const std::shared_ptr zip = io::open_zip(path, ZIP_RDONLY);
    Catalogue catalogue;
    for (const zip_stat_t& member : io::members_of(zip.get(), size_of_file(path))) {
      std::string name = member.name;
      if (name.ends_with(io::extension)) name.resize(name.size() - io::extension.size());
      if (catalogue.readers.contains(name)) fail("it holds \"{}\" twice", name);
      catalogue.readers[name] = [=](Conversion conversion) {
        return naming(path.string() + ": " + member.name, [&] {
          io::MemberInput input(zip.get(), member);
          return read_npy(input, conversion);
        });
      };
    }
    return catalogue;
  });
}

}  // namespace spool::detail
