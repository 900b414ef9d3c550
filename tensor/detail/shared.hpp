#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

namespace spool::detail {

/// The base of an object that counts its owners. It starts with one.
struct Counted {
  std::atomic<std::int32_t> owners{1};

  bool has_one_owner() const { return owners.load(std::memory_order_acquire) == 1; }
};

/// Owns a `Counted` object, and passes it to `destroy` when the last owner goes.
template <class T>
class Shared {
 public:
  Shared() = default;
  /// Takes over the ownership with which `object` was made.
  explicit Shared(T* object) : object_(object) {}

  /// Becomes one more owner of `object`.
  static Shared join(T* object) {
    if (object != nullptr) object->owners.fetch_add(1, std::memory_order_relaxed);
    return Shared(object);
  }

  Shared(const Shared& other) : Shared(join(other.object_)) {}
  Shared(Shared&& other) noexcept : object_(other.release()) {}
  Shared& operator=(Shared other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }

  [[gnu::always_inline]] ~Shared() {
    if (object_ == nullptr) return;
    // Nobody can race with a sole owner, which spares most objects the atomic write.
    if (object_->has_one_owner() || object_->owners.fetch_sub(1, std::memory_order_acq_rel) == 1) {
      destroy(object_);
    }
  }

  /// Gives up the object without giving up the ownership, which the caller takes over.
  T* release() { return std::exchange(object_, nullptr); }

  T* get() const { return object_; }
  T* operator->() const { return object_; }
  T& operator*() const { return *object_; }
  explicit operator bool() const { return object_ != nullptr; }

 private:
  T* object_ = nullptr;
};

}  // namespace spool::detail
