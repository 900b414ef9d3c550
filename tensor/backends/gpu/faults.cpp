#include <spool/tensor/backends/gpu/launch.hpp>
#include <spool/tensor/detail/fail.hpp>

namespace spool::detail::gpu {

void Faults::check(const Tensor& x, const Allowed& allowed, std::string before, std::string after) {
  if (x.numel() == 0) return;
  const DType dtype = computed_type(x.dtype());
  Message message{std::move(before), std::move(after), dtype};
  const std::scoped_lock lock(mutex_);
  if (!note_.defined()) note_ = gpu_.filled({2}, Size{0}, DType::i64);
  const Size number = std::ranges::find(messages_, message) - messages_.begin();
  if (number == std::ssize(messages_)) messages_.push_back(std::move(message));
  Launch(gpu_, "check", x.shape())
      .read("x", x)
      .write("note", gpu_.selected(note_, 0, 0))
      .number("low", allowed.low, dtype)
      .number("high", allowed.high, dtype)
      .number("exempt", allowed.exempt, dtype)
      .integer("message", number + 1)
      .for_each_element(R"(
  const x_type value = x(0);
  if ((low <= value && value <= high) || value == exempt) return;
  if (atomic_cmpxchg((GLOBAL int*)note_data, 0, (int)message) == 0)
    *(GLOBAL x_type*)(note_data + 1) = value;)");
}

void Faults::report() {
  const std::scoped_lock lock(mutex_);
  if (messages_.empty()) return;
  const Tensor note = uninitialized({2}, DType::i64);
  gpu_.queue().download(memory_of(note_), 0, note);
  const std::vector<Message> messages = std::exchange(messages_, {});
  const int number = *elements<int>(note);
  if (number == 0) return;
  note_ = {};
  const auto& [before, after, dtype] = messages[number - 1];
  const std::string value = dtype == DType::i64   ? fmt::to_string(elements<Size>(note)[1])
                            : dtype == DType::f64 ? fmt::to_string(elements<double>(note)[1])
                                                  : fmt::to_string(elements<float>(note)[2]);
  fail(
      "{}{}{}; {} found this after the op had returned, so whatever was computed from its result "
      "is void",
      before, value, after, gpu_.name());
}

}  // namespace spool::detail::gpu
