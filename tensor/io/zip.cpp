#include <spool/tensor/io/detail/zip.hpp>

namespace spool::detail {
namespace {

class MemberInput final : public Input {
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

}  // namespace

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

ZipReader::ZipReader(const std::filesystem::path& path) : zip_(open_zip(path, ZIP_RDONLY)) {
  std::uint64_t room = size_of_file(path);
  for (zip_int64_t index = 0; index < zip_get_num_entries(zip_.get(), 0); ++index) {
    zip_stat_t member;
    if (zip_stat_index(zip_.get(), index, 0, &member) != 0) fail("{}", zip_strerror(zip_.get()));
    const std::uint64_t expansion = member.comp_method == ZIP_CM_STORE ? 1 : largest_expansion;
    if (member.comp_size > room || member.size > member.comp_size * expansion)
      fail("{} claims {} bytes, more than the file can hold", member.name, member.size);
    room -= member.comp_size;
    if (std::string_view(member.name).ends_with('/') && member.size == 0) continue;
    if (!members_.emplace(member.name, member).second) fail("it holds \"{}\" twice", member.name);
  }
}

std::unique_ptr<Input> ZipReader::open(const std::string& name) const {
  const auto found = members_.find(name);
  if (found == members_.end()) fail("it lacks the member {}", name);
  return std::make_unique<MemberInput>(zip_.get(), found->second);
}

}  // namespace spool::detail
