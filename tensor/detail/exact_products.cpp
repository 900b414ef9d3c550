#include <atomic>

#include <spool/tensor/detail/exact_products.hpp>

namespace spool::detail {
namespace {

std::atomic<int> living_guards = 0;

}  // namespace

ExactProducts::ExactProducts() { ++living_guards; }

ExactProducts::~ExactProducts() { --living_guards; }

bool ExactProducts::are_required() { return living_guards > 0; }

}  // namespace spool::detail
