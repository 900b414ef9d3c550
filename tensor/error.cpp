#include <mutex>

#include <fmt/ranges.h>

#include <spool/tensor/detail/call_stack.hpp>
#include <spool/tensor/detail/rewording.hpp>
#include <spool/tensor/detail/running_layer.hpp>

namespace spool {
namespace detail {

constinit thread_local const RunningLayer* RunningLayer::innermost = nullptr;

struct LayerPlace {
  std::optional<Location> made_at;
  /// In the innermost Sequential. g++ gives all of a list's conversions one line.
  int position = -1;
};

namespace {

LayerPlace place_of_running_layer() {
  LayerPlace place;
  for (const auto* layer = RunningLayer::innermost; layer != nullptr; layer = layer->outer) {
    if (!place.made_at && is_users(layer->made_at)) place.made_at = layer->made_at;
    if (place.position < 0) place.position = layer->position;
  }
  return place;
}

}  // namespace

/// Copies of an Error share this. Nothing changes it once its `text` may have been asked for.
struct ErrorContext {
  CallStack stack = CallStack::here();
  LayerPlace layer = place_of_running_layer();
  bool is_spools_own = false;
  std::mutex wording = {};
  std::string text = {};
};

struct ErrorAccess {
  static ErrorContext& context(const Error& error) { return *error.context_; }
};

Error own_error(const std::string& message, const std::exception* cause) {
  Error error(message);
  ErrorContext& own = ErrorAccess::context(error);
  own.is_spools_own = true;
  if (const auto* earlier = dynamic_cast<const Error*>(cause)) {
    own.stack = ErrorAccess::context(*earlier).stack;
    own.layer = ErrorAccess::context(*earlier).layer;
  }
  return error;
}

void throw_error(const std::string& message) { throw own_error(message); }

const char* message_of(const std::exception& error) {
  const auto* own = dynamic_cast<const Error*>(&error);
  return own != nullptr && ErrorAccess::context(*own).is_spools_own ? own->message() : error.what();
}

void relocate_here(Error& error) {
  ErrorAccess::context(error).stack = CallStack::here();
  ErrorAccess::context(error).layer = place_of_running_layer();
}

}  // namespace detail

Error::Error(const std::string& message)
    : runtime_error(message), context_(std::make_shared<detail::ErrorContext>()) {}

const char* Error::what() const noexcept try {
  if (!context_->is_spools_own) return message();
  if (const std::scoped_lock lock(context_->wording); context_->text.empty()) {
    const auto& [made_at, position] = context_->layer;
    std::vector<std::string> places;
    if (made_at) places.push_back("layer made at " + detail::describe_place(*made_at));
    // A place in a config has no line, and already gives the position.
    if (position >= 0 && !(made_at && made_at->line == 0))
      places.push_back(fmt::format("in layer {} of a Sequential", position));
    if (const auto line = location())
      places.push_back("called from " + detail::describe_place(*line));
    context_->text = message();
    if (!places.empty())
      context_->text += detail::printable(fmt::format(" ({})", fmt::join(places, ", ")));
  }
  return context_->text.c_str();
} catch (const std::exception&) {
  return message();
}

std::optional<Location> Error::location() const { return context_->stack.users_line(); }

std::optional<Location> Error::layer_location() const { return context_->layer.made_at; }

}  // namespace spool
