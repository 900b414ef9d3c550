#include <cstring>
#include <random>

#include <fcntl.h>
#include <unistd.h>

#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/io/detail/replacement.hpp>

namespace spool::detail {
namespace {

namespace fs = std::filesystem;

Size checked(Size result) {
  if (result < 0) fail("cannot write it: {}", std::strerror(errno));
  return result;
}

struct Descriptor {
  Descriptor(const fs::path& path, int flags)
      : number(static_cast<int>(checked(open(path.c_str(), flags | O_CLOEXEC, 0666)))) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { close(number); }

  int number;
};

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
  const Descriptor created(temporary_, O_WRONLY | O_CREAT | O_EXCL);
}

Replacement::~Replacement() { unlink(temporary_.c_str()); }

void Replacement::append(std::string_view bytes) const {
  const Descriptor file(temporary_, O_WRONLY | O_APPEND);
  while (!bytes.empty())
    bytes.remove_prefix(checked(write(file.number, bytes.data(), bytes.size())));
}

void Replacement::commit() const {
  checked(fsync(Descriptor(temporary_, O_WRONLY).number));
  if (fs::exists(target_)) fs::permissions(temporary_, fs::status(target_).permissions());
  fs::rename(temporary_, target_);
  // Some file systems cannot sync a folder; the file is whole either way.
  fsync(Descriptor(target_.parent_path(), O_RDONLY | O_DIRECTORY).number);
}

}  // namespace spool::detail
