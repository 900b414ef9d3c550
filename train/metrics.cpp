#include <chrono>
#include <cstring>
#include <random>

#include <boost/crc.hpp>
#include <boost/locale/encoding_utf.hpp>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include <spool/autograd/ops.hpp>
#include <spool/autograd/tracking.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/detail/rewording.hpp>
#include <spool/train/metrics.hpp>

// The file is a series of TFRecords, each an Event message of TensorBoard's event.proto and
// summary.proto.
namespace spool {

using detail::fail;
using protozero::pbf_reader;
using protozero::pbf_writer;

namespace {

enum EventField : std::uint8_t {
  event_wall_time = 1,
  event_step = 2,
  event_file_version = 3,
  event_summary = 5,
  event_session_log = 7
};
enum SessionField : std::uint8_t { session_status = 1 };
constexpr std::int32_t session_started = 1;
enum SummaryField : std::uint8_t { summary_value = 1 };
enum ValueField : std::uint8_t { value_tag = 1, value_scalar = 2, value_histogram = 5 };
enum HistogramField : std::uint8_t {
  lowest = 1,
  highest,
  value_count,
  value_sum,
  sum_of_squares,
  bucket_limits,
  bucket_counts
};

double seconds_now() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

std::string bytes_of(auto number) {
  return {reinterpret_cast<const char*>(&number), sizeof(number)};
}

std::string with_checksum(const std::string& bytes) {
  boost::crc_optimal<32, 0x1EDC6F41, 0xFFFFFFFF, 0xFFFFFFFF, true, true> castagnoli;
  castagnoli.process_bytes(bytes.data(), bytes.size());
  return bytes +
         bytes_of(std::rotr(static_cast<std::uint32_t>(castagnoli.checksum()), 15) + 0xA282EAD8U);
}

std::string event_with(const auto& add_fields) {
  std::string bytes;
  pbf_writer event(bytes);
  event.add_double(event_wall_time, seconds_now());
  add_fields(event);
  return bytes;
}

std::string summary_event(const std::string& tag, Size step, const auto& add_value) {
  // One such tag would make TensorBoard give up on the whole file.
  if (boost::locale::conv::utf_to_utf<char>(tag) != tag) fail("MetricLog: a tag must be UTF-8");
  return event_with([&](pbf_writer& event) {
    event.add_int64(event_step, step);
    pbf_writer summary(event, event_summary);
    pbf_writer value(summary, summary_value);
    value.add_string(value_tag, tag);
    add_value(value);
  });
}

/// Calls `visit(tag, step)` for each value in an event.
void read_event(pbf_reader event, const auto& visit) {
  using enum protozero::pbf_wire_type;
  pbf_reader header = event;
  const Size step = header.next(event_step, varint) ? header.get_int64() : 0;
  if (!event.next(event_summary, length_delimited)) return;
  for (pbf_reader summary = event.get_message(); summary.next(summary_value, length_delimited);) {
    if (pbf_reader value = summary.get_message(); value.next(value_tag, length_delimited))
      visit(value.get_string(), step);
  }
}

/// The same for a file, up to where a crash may have cut it.
void read_events(const std::filesystem::path& path, const auto& visit) {
  std::ifstream stream(path, std::ios::binary);
  const std::uintmax_t size = std::filesystem::file_size(path);
  std::string event;
  for (std::uint64_t length = 0;
       stream.read(reinterpret_cast<char*>(&length), sizeof(length)) && length < size;) {
    event.resize(length);
    constexpr int checksum_bytes = 4;
    if (!stream.ignore(checksum_bytes).read(event.data(), std::ssize(event))) return;
    stream.ignore(checksum_bytes);
    try {
      read_event(pbf_reader(event), visit);
    } catch (const protozero::exception&) {
      return;
    }
  }
}

}  // namespace

MetricLog::MetricLog(const std::filesystem::path& folder)
    : path_(folder / fmt::format("events.out.tfevents.{:.6f}.{:08x}", seconds_now(),
                                 std::random_device()())) {
  const auto note = [this](const std::string& tag, Size step) {
    if (step > last_step_) leading_tags_.clear();
    last_step_ = std::max(last_step_, step);
    if (step == last_step_) leading_tags_.insert(tag);
  };
  detail::naming(folder, [&] {
    std::filesystem::create_directories(folder);
    for (const auto& file : std::filesystem::directory_iterator(folder)) {
      if (file.is_regular_file() &&
          file.path().filename().string().starts_with("events.out.tfevents"))
        read_events(file.path(), note);
    }
  });
  stream_.open(path_, std::ios::binary);
  write(
      event_with([](pbf_writer& event) { event.add_string(event_file_version, "brain.Event:2"); }));
}

void MetricLog::write(const std::string& event) {
  stream_ << with_checksum(bytes_of(std::uint64_t{event.size()})) << with_checksum(event)
          << std::flush;
  if (!stream_) fail("{}: cannot write it: {}", path_.string(), std::strerror(errno));
}

void MetricLog::write_point(const std::string& tag, Size step, const std::string& point) {
  // The mark hides every tag. One that counts epochs, or notes a setting at step 0, must not set
  // it.
  if (step <= 0 || !leading_tags_.contains(tag)) {
    if (!leading_tags_.empty() && step <= last_step_) at_risk_.emplace_back(step, point);
    return write(point);
  }
  leading_tags_.clear();
  if (step > last_step_) return write(point);
  const std::string mark = event_with([&](pbf_writer& event) {
    event.add_int64(event_step, step);
    pbf_writer(event, event_session_log).add_enum(session_status, session_started);
  });
  // TensorBoard takes the first mark that it meets for the start of the run.
  write(mark);
  write(mark);
  for (const auto& [its_step, hidden] : std::exchange(at_risk_, {})) {
    if (its_step >= step) write(hidden);
  }
  write(point);
}

void MetricLog::scalar(const std::string& tag, double value, Size step) {
  write_point(tag, step, summary_event(tag, step, [&](pbf_writer& out) {
                out.add_float(value_scalar, static_cast<float>(value));
              }));
}

void MetricLog::histogram(const std::string& tag, const Tensor& values, Size step) {
  const DefaultDevice with_f64(Device::cpu());
  const Tensor x = to(to(flatten(detach(values)), Device::cpu()), DType::f64);
  if (x.numel() == 0 || all(isfinite(x)).item() == 0)
    fail("MetricLog: the histogram \"{}\" needs values, and all finite", detail::printable(tag));
  const double low = amin(x).item(), high = amax(x).item();
  const Size buckets = low < high ? 30 : 1;
  const Tensor places = low < high
                            ? to((x / 2 - low / 2) / (high / 2 - low / 2) * buckets, DType::i64)
                            : zeros(x.shape(), DType::i64);
  const auto counts =
      index_add(zeros({buckets}, DType::f64), 0, minimum(places, buckets - 1), ones_like(x))
          .to_vector<double>();
  const auto limits = slice(linspace(low, high, buckets + 1, DType::f64), 0, 1).to_vector<double>();
  write_point(tag, step, summary_event(tag, step, [&](pbf_writer& out) {
                pbf_writer histogram(out, value_histogram);
                histogram.add_double(lowest, low);
                histogram.add_double(highest, high);
                histogram.add_double(value_count, static_cast<double>(x.numel()));
                histogram.add_double(value_sum, sum(x).item());
                histogram.add_double(sum_of_squares, sum(square(x)).item());
                histogram.add_packed_double(bucket_limits, limits.begin(), limits.end());
                histogram.add_packed_double(bucket_counts, counts.begin(), counts.end());
              }));
}

}  // namespace spool
