#include <algorithm>
#include <cmath>

#include <sys/ioctl.h>
#include <unistd.h>

#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/detail/text.hpp>
#include <spool/train/progress.hpp>

namespace spool {
namespace {

int terminal_behind(const std::ostream& stream) {
  const int descriptor = &stream == &std::cout                            ? STDOUT_FILENO
                         : &stream == &std::cerr || &stream == &std::clog ? STDERR_FILENO
                                                                          : -1;
  return isatty(descriptor) != 0 ? descriptor : -1;
}

}  // namespace

ProgressBar::ProgressBar(const std::string& label, Size total, Size done, std::ostream& stream)
    : label_(detail::printable(label)),
      total_(total),
      first_(done),
      done_(done),
      stream_(stream),
      descriptor_(terminal_behind(stream)) {
  if (done < 0 || done > total)
    detail::fail("ProgressBar: {} steps of {} cannot be done", done, total);
}

ProgressBar::~ProgressBar() {
  if (descriptor_ >= 0 && done_ > first_) stream_ << '\n';
}

std::string ProgressBar::line(const std::string& note) const {
  const double rate = static_cast<double>(done_ - first_) /
                      std::max(std::chrono::duration<double>(Clock::now() - start_).count(), 1e-9);
  const Size left = std::llround(static_cast<double>(total_ - done_) / rate);
  constexpr Size width = 20;
  const std::string bar =
      descriptor_ < 0 ? ""
                      : fmt::format(" [{:<{}}]", std::string(width * done_ / total_, '#'), width);
  return fmt::format("{}{} {}/{}, {:.1f}/s, {}:{:02} left{}{}", label_, bar, done_, total_, rate,
                     left / 60, left % 60, note.empty() ? "" : ", ", detail::printable(note));
}

void ProgressBar::advance(const std::string& note) {
  total_ = std::max(total_, ++done_);
  if (descriptor_ < 0) {
    if (10 * done_ / total_ > 10 * (done_ - 1) / total_)
      stream_ << line(note) << '\n' << std::flush;
    return;
  }
  if (done_ < total_ && Clock::now() - last_drawn_ < std::chrono::milliseconds(100)) return;
  last_drawn_ = Clock::now();
  // A line that wrapped could not be drawn over.
  winsize window{};
  const std::size_t columns =
      ioctl(descriptor_, TIOCGWINSZ, &window) == 0 && window.ws_col > 1 ? window.ws_col : 80;
  stream_ << '\r' << line(note).substr(0, columns - 1) << "\x1b[K" << std::flush;
}

}  // namespace spool
