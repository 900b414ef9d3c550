#include <algorithm>
#include <mutex>
#include <set>
#include <string>

#include <backtrace.h>
#include <dlfcn.h>
#include <link.h>

#include <spool/tensor/detail/call_stack.hpp>

namespace spool::detail {
namespace {

/// A call without debug information has no line, which is no error here.
void ignore_error(void* /*data*/, const char* /*message*/, int /*number*/) {}

backtrace_state* new_state() { return backtrace_create_state(nullptr, 1, ignore_error, nullptr); }

/// A state reads the debug information of what is loaded at its first lookup, and never again. So a
/// library that was loaded since then needs another, though none can be freed.
backtrace_state* state_for(std::string_view library) {
  struct Known {
    std::mutex mutex;
    std::set<std::string, std::less<>> libraries;
    backtrace_state* state = nullptr;
  };
  static Known& known = *new Known;
  const std::scoped_lock lock(known.mutex);
  if (known.libraries.emplace(library).second) {
    const auto add = [](dl_phdr_info* loaded, std::size_t, void*) {
      known.libraries.emplace(loaded->dlpi_name);
      return 0;
    };
    dl_iterate_phdr(add, nullptr);
    known.state = new_state();
  }
  return known.state;
}

/// As `dl_iterate_phdr` names it, which for the program is nothing.
std::string_view library_at(std::uintptr_t address) {
  Dl_info object{};
  link_map* map = nullptr;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  dladdr1(reinterpret_cast<void*>(address), &object, reinterpret_cast<void**>(&map),
          RTLD_DL_LINKMAP);
  return map == nullptr ? "" : map->l_name;
}

/// Its fields are null if no program or library was loaded there.
Dl_info object_at(std::uintptr_t address) {
  Dl_info object{};
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return dladdr(reinterpret_cast<void*>(address), &object) != 0 ? object : Dl_info{};
}

bool is_in_library(std::uintptr_t address) {
  static const Dl_info own = object_at(reinterpret_cast<std::uintptr_t>(&new_state));
  return object_at(address).dli_fbase == own.dli_fbase;
}

/// Some systems have debug information for the libraries that call `main` or a thread's function.
bool is_in_runtime(std::uintptr_t address) {
  constexpr std::string_view names[] = {"libspool_", "libc.so", "libstdc++", "libgomp",
                                        "libasan",   "libtsan", "ld-linux",  "libboost_"};
  const char* path = object_at(address).dli_fname;
  if (path == nullptr) return false;
  const std::string_view name =
      std::string_view(path).substr(std::string_view(path).rfind('/') + 1);
  return std::ranges::any_of(names,
                             [&](std::string_view start) { return name.starts_with(start); });
}

/// Templates and the code that starts a process are compiled into the user's program.
bool is_library_file(std::string_view file) {
  constexpr std::string_view folders[] = {
      "spool/tensor/",  "spool/autograd/", "spool/distributions/",
      "spool/solvers/", "spool/nn/",       "spool/optim/",
      "spool/train/",   "/c++/",           "/usr/include/"};
  const auto is_in = [&](std::string_view folder) {
    return file.find(folder) != std::string::npos;
  };
  return file.ends_with(".S") || (!file.ends_with(".cpp") && std::ranges::any_of(folders, is_in));
}

}  // namespace

CallStack CallStack::here() {
  CallStack stack;
  const auto add = [](void* addresses, std::uintptr_t address) {
    static_cast<std::vector<std::uintptr_t>*>(addresses)->push_back(address);
    return 0;
  };
  static backtrace_state* const for_unwinding = new_state();
  backtrace_simple(for_unwinding, 0, add, ignore_error, &stack.addresses_);
  return stack;
}

std::optional<Location> CallStack::users_line(const CallStack& outer) const {
  // One address has a line for each function that was inlined there, innermost first.
  const auto take = [](void* found, std::uintptr_t, const char* file, int number, const char*) {
    if (file == nullptr || is_library_file(file)) return 0;
    *static_cast<std::optional<Location>*>(found) = Location{intern(file), number};
    return 1;
  };
  const auto shared = std::mismatch(addresses_.rbegin(), addresses_.rend(),
                                    outer.addresses_.rbegin(), outer.addresses_.rend());
  std::optional<Location> line;
  for (auto call = addresses_.begin(); call != shared.first.base() && !line; ++call) {
    if (is_in_library(*call) || is_in_runtime(*call)) continue;
    if (backtrace_state* state = state_for(library_at(*call)))
      backtrace_pcinfo(state, *call, take, ignore_error, &line);
  }
  return line;
}

bool is_spools_own(const char* literal) {
  return is_in_library(reinterpret_cast<std::uintptr_t>(literal));
}

bool is_users(Location location) {
  return *location.file != '\0' && !is_spools_own(location.file) && !is_library_file(location.file);
}

}  // namespace spool::detail
