#include <algorithm>

#include <spool/tensor/io/detail/format.hpp>
#include <spool/tensor/io/detail/input.hpp>
#include <spool/tensor/io/files.hpp>

namespace spool {
namespace detail {
namespace {

Format format_of(const std::filesystem::path& path) {
  FileInput input(path);
  const std::string start = input.read_text(std::min<std::uint64_t>(input.remaining(), 512));
  if (start.empty()) fail("it is empty");
  if (start.starts_with("\x93NUMPY")) return Format::npy;
  if (start.starts_with("PK\3\4") && start.find("/data.pkl") != start.npos) refuse_pickle();
  if (start.starts_with("PK\3\4") || start.starts_with("PK\5\6")) return Format::npz;
  if (start.size() > 8 && start[8] == '{') return Format::safetensors;
  if (start.starts_with("version https://git-lfs"))
    fail("it is a Git LFS pointer, not the file itself; run git lfs pull");
  if (start[0] == '\x80') refuse_pickle();
  fail("it does not start as an .npy, .npz or safetensors file does");
}

}  // namespace

void refuse_pickle() {
  fail(
      "it is a Python pickle, as torch.save writes, which spool does not run. Convert it in "
      "Python: "
      "safetensors.torch.save_file(torch.load(path), 'model.safetensors')");
}

void require_format(const std::filesystem::path& path, Format wanted) {
  constexpr std::array names{".npy", ".npz", "safetensors"};
  if (const Format found = format_of(path); found != wanted) {
    fail("it is in the {} format, not {}", names[static_cast<int>(found)],
         names[static_cast<int>(wanted)]);
  }
}

}  // namespace detail

io::Archive io::load(const std::filesystem::path& path) {
  switch (detail::naming(path, [&] { return detail::format_of(path); })) {
    case detail::Format::npy: return {{{"", load_npy(path)}}};
    case detail::Format::npz: return {load_npz(path)};
    default: return load_safetensors(path);
  }
}

}  // namespace spool
