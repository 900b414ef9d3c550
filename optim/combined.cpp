#include <spool/autograd/parameters/cell_access.hpp>
#include <spool/optim/combined.hpp>
#include <spool/optim/detail/update.hpp>
#include <spool/tensor/detail/fail.hpp>

namespace spool::optim {

using detail::OptimizerAccess;
using detail::UpdateJob;

namespace {

Optimizer* single(Optimizer& optimizer) {
  if (dynamic_cast<Combined*>(&optimizer) != nullptr)
    detail::fail("Combined: cannot hold another; give one all the optimizers");
  return &optimizer;
}

}  // namespace

Combined::Combined(Optimizer& rest) : Optimizer("Combined"), members_{{single(rest), 1}} {}

void Combined::use(Optimizer& optimizer, nn::ModuleRef part,
                   const std::function<bool(const Parameter&)>& chooses) {
  std::vector<nn::NamedParameter> chosen = nn::named_parameters(part);
  std::erase_if(chosen, [&](const nn::NamedParameter& named) {
    return chooses && !chooses(named.parameter);
  });
  if (chosen.empty())
    detail::fail("Combined: no parameter was chosen for {}", OptimizerAccess::name(optimizer));
  const std::size_t owner =
      std::ranges::find(members_, single(optimizer), &Member::optimizer) - members_.begin();
  if (owner == members_.size()) {
    if (!(learning_rate() > 0))
      detail::fail(
          "Combined: the first optimizer's rate is {}, so others' cannot be in proportion to it",
          learning_rate());
    members_.push_back({&optimizer, optimizer.learning_rate() / learning_rate()});
  }
  for (const nn::NamedParameter& named : chosen) owners_[*detail::cell_of(named.parameter)] = owner;
  owners_.prune();
}

void Combined::set_learning_rate(double rate) {
  const double old = learning_rate();
  for (auto& [optimizer, relative_rate] : members_) {
    // A rate may have been edited or loaded since.
    if (old > 0 && optimizer->learning_rate() != old * relative_rate)
      relative_rate = optimizer->learning_rate() / old;
    optimizer->set_learning_rate(rate * relative_rate);
  }
}

detail::pool::Vector<Optimizer*> Combined::parts() {
  detail::pool::Vector<Optimizer*> all;
  all.reserve(members_.size());
  for (const Member& member : members_) all.push_back(member.optimizer);
  return all;
}

std::size_t Combined::part_for(const std::shared_ptr<detail::Cell>& cell) const {
  for (const auto& name : detail::names_of(*cell)) {
    if (const std::size_t* owner = owners_.find(*name)) return *owner;
  }
  return 0;
}

// Each member changes all of its parameters or none. So only those before the last need a way back,
// and the last, `rest`, may write in place.
void Combined::apply(std::span<UpdateJob> jobs) {
  std::vector<std::vector<UpdateJob>> shares(members_.size());
  std::vector<std::tuple<UpdateJob, Tensor, detail::ParameterState>> before;
  for (UpdateJob& job : jobs) {
    const std::size_t owner = part_for(job.cell);
    if (owner != 0) before.emplace_back(job, detail::value_of(job.cell->value()), *job.state);
    shares[owner].push_back(std::move(job));
  }
  try {
    for (std::size_t owner = members_.size(); owner-- > 0;)
      OptimizerAccess::apply(*members_[owner].optimizer, shares[owner]);
  } catch (...) {
    for (auto& [job, value, state] : before) {
      job.cell->store(std::move(value));
      *job.state = std::move(state);
    }
    throw;
  }
}

}  // namespace spool::optim
