#include <algorithm>

#include <spool/tensor/io/detail/catalogue.hpp>
#include <spool/tensor/io/detail/format.hpp>
#include <spool/tensor/io/detail/input.hpp>
#include <spool/tensor/io/files.hpp>

namespace spool {
namespace detail {

Format format_of(const std::filesystem::path& path) {
  FileInput input(path);
  const std::string start = input.read_text(std::min<std::uint64_t>(input.remaining(), 512));
  if (start.empty()) fail("it is empty");
  if (start.starts_with("\x93NUMPY")) return Format::npy;
  if (start.starts_with("PK\3\4") && start.find("/data.pkl") != std::string::npos)
    return Format::torch;
  if (start.starts_with("PK\3\4") || start.starts_with("PK\5\6")) return Format::npz;
  if (start[0] == '\x80' && start.find("\x8a\x0al\xfc\x9c\x46\xf9 j") < 16) return Format::torch;
  // The length of a safetensors header has bytes of zero, which text has not.
  const bool is_text = start.find('\0') == std::string::npos;
  const std::size_t skipped = !is_text ? 8 : start.starts_with("\xEF\xBB\xBF") ? 3 : 0;
  const std::size_t first = start.find_first_not_of(" \t\r\n", skipped);
  if (first != std::string::npos ? start[first] == '{' : !is_text && start.size() > skipped)
    return is_text ? Format::json : Format::safetensors;
  if (start.starts_with("version https://git-lfs"))
    fail("it is a Git LFS pointer, not the file itself; run git lfs pull");
  if (start[0] == '\x80') fail("it is a Python pickle, but not one that torch.save wrote");
  fail("it does not start as an .npy, .npz, safetensors or PyTorch file does");
}

void require_format(const std::filesystem::path& path, Format wanted) {
  constexpr std::array names{".npy", ".npz", "safetensors", "JSON", "PyTorch"};
  if (const Format found = format_of(path); found != wanted) {
    fail("it is in the {} format, not {}", names[static_cast<int>(found)],
         names[static_cast<int>(wanted)]);
  }
}

Catalogue open_any(const std::filesystem::path& path) {
  if (std::error_code unreadable; std::filesystem::is_directory(path, unreadable))
    return open_any(naming(path, [&] { return weights_in(path); }));
  switch (naming(path, [&] { return format_of(path); })) {
    case Format::npy: return Catalogue::of({{"", io::load_npy(path, {.keep_narrow = true})}});
    case Format::npz: return open_npz(path);
    case Format::torch: return open_torch(path);
    case Format::json: return open_shards(path);
    default: return open_safetensors(path);
  }
}

}  // namespace detail

io::Archive io::load(const std::filesystem::path& path, const ReadOptions& options) {
  return detail::open_any(path).read_all(options);
}

}  // namespace spool
