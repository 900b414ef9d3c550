#include <algorithm>

#include <backtrace.h>
#include <dlfcn.h>

#include <spool/tensor/detail/call_stack.hpp>

namespace spool::detail {
namespace {

/// A call without debug information has no line, which is no error here.
void ignore_error(void* /*data*/, const char* /*message*/, int /*number*/) {}

backtrace_state* state() {
  static backtrace_state* const shared = backtrace_create_state(nullptr, 1, ignore_error, nullptr);
  return shared;
}

bool is_in_library(std::uintptr_t address) {
  Dl_info own{}, other{};
  dladdr(reinterpret_cast<void*>(&state), &own);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return dladdr(reinterpret_cast<void*>(address), &other) != 0 && other.dli_fbase == own.dli_fbase;
}

/// spool's templates and the standard library's are compiled into the user's program.
bool is_library_header(std::string_view file) {
  constexpr std::string_view folders[] = {"spool/tensor/", "spool/autograd/", "spool/nn/",
                                          "/include/c++/"};
  return !file.ends_with(".cpp") && std::ranges::any_of(folders, [&](std::string_view folder) {
    return file.find(folder) != file.npos;
  });
}

}  // namespace

CallStack CallStack::here() {
  CallStack stack;
  const auto add = [](void* addresses, std::uintptr_t address) {
    static_cast<std::vector<std::uintptr_t>*>(addresses)->push_back(address);
    return 0;
  };
  backtrace_simple(state(), 0, add, ignore_error, &stack.addresses_);
  return stack;
}

std::optional<CallStack::Line> CallStack::users_line(const CallStack& outer) const {
  // One address has a line for each function that was inlined there, innermost first.
  const auto take = [](void* found, std::uintptr_t, const char* file, int number, const char*) {
    if (file == nullptr || is_library_header(file)) return 0;
    *static_cast<std::optional<Line>*>(found) = Line{file, number};
    return 1;
  };
  const auto shared = std::mismatch(addresses_.rbegin(), addresses_.rend(),
                                    outer.addresses_.rbegin(), outer.addresses_.rend());
  std::optional<Line> line;
  for (auto call = addresses_.begin(); call != shared.first.base() && !line; ++call) {
    if (!is_in_library(*call)) backtrace_pcinfo(state(), *call, take, ignore_error, &line);
  }
  return line;
}

bool is_spools_own(const char* literal) {
  return is_in_library(reinterpret_cast<std::uintptr_t>(literal));
}

}  // namespace spool::detail
