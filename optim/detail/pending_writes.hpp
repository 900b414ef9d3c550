#pragma once

#include <spool/tensor/detail/pool.hpp>

namespace spool::detail {

/// Makes an update all or nothing. Whatever may throw is done first, and the writes, which may not,
/// wait here until all of it has gone well.
class PendingWrites {
 public:
  explicit PendingWrites(std::size_t count) { writes_.reserve(count); }

  template <class F>
  void add(F write) {
    struct Own final : Write {
      explicit Own(F&& given) : function(std::move(given)) {}
      void run() const override { function(); }
      F function;
    };
    writes_.push_back(std::allocate_shared<Own>(pool::Allocator<Own>(), std::move(write)));
  }

  void run() const {
    for (const auto& write : writes_) write->run();
  }

 private:
  struct Write {
    virtual ~Write() = default;
    virtual void run() const = 0;
  };

  pool::Vector<std::shared_ptr<Write>> writes_;
};

}  // namespace spool::detail
