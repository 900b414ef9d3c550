#include <spool/tensor/backends/gpu/launch.hpp>
#include <spool/tensor/detail/fail.hpp>

namespace spool::detail::gpu {

namespace {
constinit thread_local bool has_ended = false;
}

struct Faults::Checks {
  /// Three i64: the number of a message, counting from 1, the bytes of its value, and how many
  /// checks came before. It is undefined once there is nothing to report.
  Tensor note;
  std::vector<Message> messages = {};
  Size count = 0;
};

Faults::Thread& Faults::this_thread() {
  // Tensors may still be used while the thread's other objects are destroyed.
  struct Life {
    std::shared_ptr<void> token = std::make_shared<char>();
    ~Life() { has_ended = true; }
  };
  if (has_ended) return after_their_end_;
  thread_local const Life life;
  const std::shared_ptr<void>& token = life.token;
  if (const auto found = threads_.find(token); found != threads_.end()) return found->second;
  std::erase_if(threads_, [](const auto& thread) { return thread.first.expired(); });
  return threads_[token];
}

void Faults::check(const Tensor& x, const Allowed& allowed, std::string before, std::string after) {
  if (x.numel() == 0) return;
  const DType dtype = computed_type(x.dtype());
  Message message{std::move(before), std::move(after), dtype};
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<Checks>& own = this_thread().own;
  if (!own) own = std::make_shared<Checks>(Checks{gpu_.filled({3}, Size{0}, DType::i64)});
  const Size number = std::ranges::find(own->messages, message) - own->messages.begin();
  if (number == std::ssize(own->messages)) own->messages.push_back(std::move(message));
  Launch(gpu_, "check", x.shape())
      .read("x", x)
      .write("note", gpu_.selected(own->note, 0, 0))
      .number("low", allowed.low, dtype)
      .number("high", allowed.high, dtype)
      .number("exempt", allowed.exempt, dtype)
      .integer("message", number + 1)
      .integer("earlier", own->count++)
      .for_each_element(R"(
  const x_type value = x(0);
  if ((low <= value && value <= high) || value == exempt) return;
  if (atomic_cmpxchg((GLOBAL int*)note_data, 0, (int)message) != 0) return;
  *(GLOBAL x_type*)(note_data + 1) = value;
  note_data[2] = earlier;)");
}

Faults::PendingChecks Faults::pending_checks() {
  const std::scoped_lock lock(mutex_);
  if (threads_.empty()) return {};
  const std::shared_ptr<Checks>& own = this_thread().own;
  return {own, own ? own->count : 0};
}

void Faults::share(const PendingChecks& pending_checks) {
  const std::scoped_lock lock(mutex_);
  if (!pending_checks.checks->note.defined()) return;
  Thread& thread = this_thread();
  if (thread.own == pending_checks.checks) return;
  Size& count = thread.shared[pending_checks.checks];
  count = std::max(count, pending_checks.count);
}

std::string Faults::verdict_on(const Checks& checks, Size count) {
  if (!checks.note.defined()) return {};
  const Tensor note = uninitialized({3}, DType::i64);
  gpu_.queue().download(memory_of(checks.note), 0, note);
  const int number = *elements<int>(note);
  if (number == 0 || elements<Size>(note)[2] >= count) return {};
  const auto& [before, after, dtype] = checks.messages[number - 1];
  if (after.empty()) return before;
  const std::string value = dtype == DType::i64   ? fmt::to_string(elements<Size>(note)[1])
                            : dtype == DType::f64 ? fmt::to_string(elements<double>(note)[1])
                                                  : fmt::to_string(elements<float>(note)[2]);
  return before + value + after;
}

void Faults::report() {
  const std::scoped_lock lock(mutex_);
  if (threads_.empty()) return;
  Thread& thread = this_thread();
  std::string fault;
  if (thread.own) {
    fault = verdict_on(*thread.own, thread.own->count);
    std::exchange(thread.own, {})->note = {};
  }
  for (const auto& [checks, count] : std::exchange(thread.shared, {})) {
    if (fault.empty()) fault = verdict_on(*checks, count);
  }
  if (fault.empty()) return;
  fail(
      "{}; {} found this after the op had returned, so whatever was computed from its result is "
      "void",
      fault, gpu_.name());
}

}  // namespace spool::detail::gpu
