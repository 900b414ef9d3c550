#include <cstring>

#include <isa-l/crc.h>

#include <spool/tensor/io/detail/zip.hpp>

namespace spool::detail {
namespace {

class CompressedMember final : public Input {
 public:
  CompressedMember(zip_t* zip, const zip_stat_t& member)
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

/// It bypasses libzip, whose checksum takes three times as long as the reading.
class StoredMember final : public Input {
 public:
  StoredMember(const FileInput& file, std::uint64_t start, const zip_stat_t& member)
      : Input(member.size),
        file_(file),
        position_(start),
        end_(start + member.size),
        expected_(member.crc) {}

 private:
  std::size_t read_some(std::span<char> bytes) override {
    bytes = bytes.first(std::min<std::uint64_t>(bytes.size(), end_ - position_));
    file_.read_at(std::exchange(position_, position_ + bytes.size()), bytes);
    checksum_ =
        crc32_gzip_refl(checksum_, reinterpret_cast<unsigned char*>(bytes.data()), bytes.size());
    // PyTorch can be told to leave it at 0.
    if (position_ == end_ && expected_ != 0 && checksum_ != expected_)
      fail("it is damaged: CRC error");
    return bytes.size();
  }

  const FileInput& file_;
  std::uint64_t position_, end_;
  std::uint32_t expected_, checksum_ = 0;
};

[[noreturn]] void refuse_zip(zip_error_t& error) {
  const std::string reason = zip_error_strerror(&error);
  zip_error_fini(&error);
  fail("it is cut short or damaged, or cannot be opened: {}", reason);
}

/// The archive takes the stream over.
Zip zip_over(std::FILE* stream) {
  if (stream == nullptr) fail("cannot read it: {}", std::strerror(errno));
  zip_error_t error;
  zip_error_init(&error);
  zip_source_t* source = zip_source_filep_create(stream, 0, -1, &error);
  Zip zip(source == nullptr ? nullptr : zip_open_from_source(source, ZIP_RDONLY, &error),
          zip_discard);
  if (zip) return zip;
  source == nullptr ? void(std::fclose(stream)) : zip_source_free(source);
  refuse_zip(error);
}

}  // namespace

Zip open_zip(const std::filesystem::path& path, int flags) {
  int code = 0;
  Zip zip(zip_open(path.c_str(), flags, &code), zip_discard);
  if (zip) return zip;
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  refuse_zip(error);
}

ZipReader::ZipReader(const std::filesystem::path& path)
    : file_(path), stream_(std::fopen(path.c_str(), "rbe")), zip_(zip_over(stream_)) {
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

const zip_stat_t& ZipReader::member(const std::string& name) const {
  const auto found = members_.find(name);
  if (found == members_.end()) fail("it lacks the member {}", name);
  return found->second;
}

std::unique_ptr<Input> ZipReader::open(const std::string& name) const {
  const zip_stat_t& found = member(name);
  auto input = std::make_unique<CompressedMember>(zip_.get(), found);
  if (found.comp_method != ZIP_CM_STORE || found.size == 0) return input;
  // libzip does not say where a member's bytes are, but reading one leaves its stream there.
  input->read_text(1);
  return std::make_unique<StoredMember>(file_, ftello(stream_) - 1, found);
}

}  // namespace spool::detail
