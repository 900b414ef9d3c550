#include <mutex>

#include <spool/tensor/detail/call_stack.hpp>
#include <spool/tensor/detail/rewording.hpp>
#include <spool/tensor/detail/running_layer.hpp>

namespace spool {
namespace detail {

constinit thread_local const RunningLayer* RunningLayer::innermost = nullptr;

namespace {

std::optional<Location> where_the_running_layer_was_made() {
  for (const auto* layer = RunningLayer::innermost; layer != nullptr; layer = layer->outer) {
    if (is_users(layer->made_at)) return layer->made_at;
  }
  return {};
}

}  // namespace

/// Copies of an Error share this. Nothing changes it once its `text` may have been asked for.
struct Whereabouts {
  CallStack stack = CallStack::here();
  std::optional<Location> layer = where_the_running_layer_was_made();
  bool is_spools_own = false;
  std::once_flag once = {};
  std::string text = {};
};

struct ErrorAccess {
  static Whereabouts& whereabouts(const Error& error) { return *error.whereabouts_; }
};

Error own_error(const std::string& message, const std::exception* cause) {
  Error error(message);
  Whereabouts& own = ErrorAccess::whereabouts(error);
  own.is_spools_own = true;
  if (const auto* earlier = dynamic_cast<const Error*>(cause)) {
    own.stack = ErrorAccess::whereabouts(*earlier).stack;
    own.layer = earlier->layer_location();
  }
  return error;
}

void throw_error(const std::string& message) { throw own_error(message); }

const char* message_of(const std::exception& error) {
  const auto* own = dynamic_cast<const Error*>(&error);
  return own != nullptr && ErrorAccess::whereabouts(*own).is_spools_own ? own->message()
                                                                        : error.what();
}

void relocate_here(Error& error) {
  ErrorAccess::whereabouts(error).stack = CallStack::here();
  ErrorAccess::whereabouts(error).layer = where_the_running_layer_was_made();
}

void blame_layer(Error& error, Location made_at) {
  if (is_users(made_at)) ErrorAccess::whereabouts(error).layer = made_at;
}

}  // namespace detail

Error::Error(const std::string& message)
    : runtime_error(message), whereabouts_(std::make_shared<detail::Whereabouts>()) {}

const char* Error::what() const noexcept try {
  if (!whereabouts_->is_spools_own) return message();
  std::call_once(whereabouts_->once, [this] {
    std::string places;
    const auto add = [&](std::string_view words, std::optional<Location> place) {
      if (!place) return;
      places += fmt::format("{}{} {}", places.empty() ? " (" : ", ", words,
                            detail::printable(to_string(*place)));
    };
    add("layer made at", layer_location());
    add("called from", location());
    whereabouts_->text = message() + places + (places.empty() ? "" : ")");
  });
  return whereabouts_->text.c_str();
} catch (const std::exception&) {
  return message();
}

std::optional<Location> Error::location() const { return whereabouts_->stack.users_line(); }

std::optional<Location> Error::layer_location() const { return whereabouts_->layer; }

}  // namespace spool
