#include <random>

#include <spool/tensor/io/detail/descriptor.hpp>
#include <spool/tensor/io/detail/replacement.hpp>

namespace spool::detail {
namespace {

namespace fs = std::filesystem;

/// Saving through a link replaces the file, or makes it, and keeps the link.
fs::path resolved(const fs::path& target) {
  const fs::path path = fs::weakly_canonical(fs::absolute(target));
  return fs::is_symlink(path) ? resolved(path.parent_path() / fs::read_symlink(path)) : path;
}

}  // namespace

Replacement::Replacement(const fs::path& target)
    : target_(resolved(target)),
      temporary_(target_.parent_path() /
                 fmt::format(".spool-{:08x}.partial", std::random_device()())) {
  if (fs::exists(target_) && !fs::is_regular_file(target_))
    fail("cannot write it: it is not a regular file");
  // Renaming asks only the folder's leave. The bits are tested too, since root may write anything.
  constexpr auto writable =
      fs::perms::owner_write | fs::perms::group_write | fs::perms::others_write;
  if (fs::exists(target_) && ((fs::status(target_).permissions() & writable) == fs::perms::none ||
                              faccessat(AT_FDCWD, target_.c_str(), W_OK, AT_EACCESS) != 0))
    fail("cannot write it: it is read-only; save under another name, or allow it with chmod");
  const Descriptor created(temporary_, O_WRONLY | O_CREAT | O_EXCL);
}

Replacement::~Replacement() { unlink(temporary_.c_str()); }

void Replacement::append(std::string_view bytes) const {
  const Descriptor file(temporary_, O_WRONLY | O_APPEND);
  while (!bytes.empty())
    bytes.remove_prefix(file.checked(write(file.number(), bytes.data(), bytes.size())));
}

void Replacement::commit() const {
  const Descriptor file(temporary_, O_WRONLY);
  file.checked(fsync(file.number()));
  if (fs::exists(target_)) fs::permissions(temporary_, fs::status(target_).permissions());
  fs::rename(temporary_, target_);
  // Some file systems cannot sync a folder; the file is whole either way.
  fsync(Descriptor(target_.parent_path(), O_RDONLY | O_DIRECTORY).number());
}

}  // namespace spool::detail
