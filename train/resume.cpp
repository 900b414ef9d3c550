#include <sstream>

#include <spool/autograd/ops/joining.hpp>
#include <spool/nn/detail/loading.hpp>
#include <spool/optim/detail/update.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/detail/job.hpp>
#include <spool/tensor/detail/rewording.hpp>
#include <spool/tensor/detail/text.hpp>
#include <spool/train/resume.hpp>

namespace spool {

using detail::fail;
using detail::NamedCell;
using detail::OptimizerAccess;

struct detail::BatchesAccess {
  /// Batches that were given no seed take that of a saved run, which ends its `description`.
  static Batches resumed(Batches batches, const std::string& description) {
    std::uint64_t seed = 0;
    if (!batches.was_given_seed_ &&
        std::istringstream(description.substr(description.rfind(' ') + 1)) >> seed) {
      batches.options_.seed = seed;
      batches.order_epoch_ = -1;
    }
    return batches;
  }
};

namespace {

using Parts = detail::pool::Vector<optim::Optimizer*>;

/// A built-in optimizer's state tensors, and all in format 1, are numbered below this.
constexpr std::size_t most_slots = 64;

/// Stands for an undefined tensor among those of a `Rule`, so that a lost one is noticed.
Tensor placeholder() { return zeros({0}, DType::boolean); }

std::string state_key(const NamedCell& named, std::string_view part) {
  return fmt::format("optimizer.{}.{}", named.path, part);
}

/// What makes the order of the batches what it is.
std::string describe(const Batches& batches) {
  const BatchOptions& options = batches.options();
  return fmt::format(
      "{} examples in {} batches of {}, {}", batches.count(), batches.per_epoch(),
      batches.batch_size(),
      options.shuffle ? fmt::format("shuffled by seed {}", options.seed.value_or(0)) : "in order");
}

/// Hands out the entries of a file, each once.
class Entries {
 public:
  explicit Entries(io::TensorMap tensors) : tensors_(std::move(tensors)) {}

  bool contains(const std::string& key) const { return tensors_.contains(key); }

  Tensor take(const std::string& key) {
    auto entry = tensors_.extract(key);
    if (entry.empty()) fail("it has no {}", key);
    return std::move(entry.mapped());
  }

  Tensor take(const std::string& key, const Shape& shape) {
    Tensor value = take(key);
    if (value.shape() != shape) fail("its {} is {}, not {}", key, value.shape(), shape);
    return value;
  }

  Size take_count(const std::string& key) {
    const Size count = take(key, {}).to_vector<Size>()[0];
    if (count < 0) fail("its {} is negative", key);
    return count;
  }

  io::TensorMap take_under(const std::string& prefix) {
    io::TensorMap part;
    for (auto at = tensors_.lower_bound(prefix);
         at != tensors_.end() && at->first.starts_with(prefix); at = tensors_.erase(at)) {
      part[at->first.substr(prefix.size())] = std::move(at->second);
    }
    return part;
  }

  void require_none_left() const {
    if (!tensors_.empty())
      fail("it holds {}, for which this run has no place", tensors_.begin()->first);
  }

 private:
  io::TensorMap tensors_;
};

/// What every kind of run saves. It keeps new tensors on the CPU, since a device may have no f64.
struct Saving {
  Saving(nn::ModuleRef model, const std::string& optimizer, const Generator& generator) {
    for (const auto& [key, value] : nn::state_dict(model)) tensors["model." + key] = value;
    tensors["generator"] = tensor({generator.seed(), generator.position()});
    metadata["optimizer"] = optimizer;
    if (detail::job.rank != 0) metadata["rank"] = std::to_string(detail::job.rank);
  }

  void write(const std::filesystem::path& path) {
    metadata["tensors"] = std::to_string(tensors.size());
    io::save_safetensors(path, tensors, metadata);
  }

  const DefaultDevice here{Device::cpu()};
  io::TensorMap tensors;
  io::Metadata metadata = detail::format_metadata(2);
};

/// The reverse. Nothing changes before `commit`, which checks that the file has no more.
struct Loading {
  Loading(nn::ModuleRef model, const std::filesystem::path& path)
      : archive(detail::open_saved(path).read_all({.keep_narrow = true})),
        count(archive.tensors.size()),
        entries(std::move(archive.tensors)) {
    if (!archive.metadata.contains("optimizer"))
      fail("{}: it is not from save_training; nn::load reads a model alone", path.string());
    staged =
        detail::stage_load(model, detail::Catalogue::of(entries.take_under("model.")), {}, path);
  }

  void require_same(const std::string& key, const std::string& own) {
    if (archive.metadata[key] != own)
      fail("its {} is \"{}\", but this run's is \"{}\"", key, archive.metadata[key], own);
  }

  void commit(Generator& generator) {
    const auto numbers = entries.take("generator", {2}).to_vector<std::uint64_t>();
    entries.require_none_left();
    if (archive.metadata.contains("tensors") &&
        archive.metadata["tensors"] != std::to_string(count))
      fail("it has {} tensors, but was saved with {}; some of the run's state is lost", count,
           detail::printable(archive.metadata["tensors"]));
    staged.commit();
    // A rank that has a seed of its own must not take another's.
    const bool is_own = archive.metadata.try_emplace("rank", "0").first->second ==
                            std::to_string(detail::job.rank) ||
                        !detail::job.shared_seed;
    generator = Generator(is_own ? numbers[0] : generator.seed(), numbers[1]);
  }

  const DefaultDevice here{Device::cpu()};
  io::Archive archive;
  std::size_t count;
  Entries entries;
  detail::StagedLoad staged;
};

std::string name_of(const Parts& parts) {
  std::string name;
  for (const optim::Optimizer* part : parts)
    name += (name.empty() ? "" : "+") + OptimizerAccess::name(*part);
  return name;
}

std::string rate_key(std::size_t part) {
  return part == 0 ? "learning_rate" : fmt::format("learning_rate.{}", part);
}

/// Of the optimizer, or of its part, that steps `cell`.
detail::OptimizerStates& states_with(const Training& run,
                                     const std::shared_ptr<detail::Cell>& cell) {
  return OptimizerAccess::states(
      *OptimizerAccess::parts(run.optimizer)[OptimizerAccess::part_for(run.optimizer, cell)]);
}

auto take_states(Loading& file, const Training& run) {
  const Parts parts = OptimizerAccess::parts(run.optimizer);
  Entries& entries = file.entries;
  std::map<std::shared_ptr<detail::Cell>, detail::ParameterState> states;
  for (const NamedCell& named : detail::state_cells(run.model)) {
    if (!entries.contains(state_key(named, "steps"))) continue;
    const std::size_t part = OptimizerAccess::part_for(run.optimizer, named.cell);
    if (parts.size() > 1 && std::cmp_not_equal(entries.take_count(state_key(named, "part")), part))
      fail("its {} was stepped by another of the combined optimizers", named.path);
    detail::ParameterState& state = states[named.cell];
    state.steps = entries.take_count(state_key(named, "steps"));
    const std::optional<std::size_t> free_slots = OptimizerAccess::free_slots(*parts[part]);
    if (free_slots && file.archive.metadata["spool_format"] != "1") {
      while (state.tensors.size() < *free_slots) {
        const Tensor kept = entries.take(state_key(named, std::to_string(state.tensors.size())));
        state.tensors.push_back(kept.numel() == 0 && kept.dtype() == DType::boolean ? Tensor()
                                                                                    : kept);
      }
      continue;
    }
    const std::size_t needed = state.steps > 0 ? OptimizerAccess::least_slots(*parts[part]) : 0;
    for (std::size_t slot = 0; slot < most_slots; ++slot) {
      const std::string key = state_key(named, std::to_string(slot));
      if (slot >= needed && !entries.contains(key)) continue;
      state.tensors.resize(slot + 1);
      state.tensors[slot] = entries.take(key, file.staged.values.at(named.cell).shape());
    }
  }
  return states;
}

}  // namespace

void save_training(const Training& run, const std::filesystem::path& path) {
  const Parts parts = OptimizerAccess::parts(run.optimizer);
  Saving file(run.model, name_of(parts), run.generator);
  io::TensorMap& tensors = file.tensors;
  for (std::size_t k = 0; k < parts.size(); ++k)
    tensors[rate_key(k)] = tensor(parts[k]->learning_rate(), DType::f64);
  for (const NamedCell& named : detail::state_cells(run.model)) {
    const detail::ParameterState* known = states_with(run, named.cell).find(*named.cell);
    if (!named.is_first || known == nullptr) continue;
    const detail::ParameterState& state = *known;
    tensors[state_key(named, "steps")] = tensor(state.steps);
    const std::size_t part = OptimizerAccess::part_for(run.optimizer, named.cell);
    if (parts.size() > 1) tensors[state_key(named, "part")] = tensor(part);
    for (std::size_t slot = 0; const Tensor& kept : state.tensors) {
      const std::string key = state_key(named, std::to_string(slot++));
      if (kept.defined() || OptimizerAccess::free_slots(*parts[part]))
        tensors[key] = kept.defined() ? kept : placeholder();
    }
  }
  if (run.schedule != nullptr) tensors["schedule"] = tensor(run.schedule->position);
  if (run.batches != nullptr) {
    tensors["batches"] = tensor(run.batches->position);
    file.metadata["batches"] = describe(*run.batches);
    // It changes no order, but a Loader draws from it.
    if (const BatchOptions& options = run.batches->options(); !options.shuffle)
      file.metadata["batches_seed"] = std::to_string(options.seed.value_or(0));
  }
  file.write(path);
}

void load_training(const Training& run, const std::filesystem::path& path) {
  Loading file(run.model, path);
  detail::naming(path, [&] {
    const Parts parts = OptimizerAccess::parts(run.optimizer);
    file.require_same("optimizer", name_of(parts));
    std::optional<Batches> batches;
    if (run.batches != nullptr) {
      const char* key = run.batches->options().shuffle ? "batches" : "batches_seed";
      batches = detail::BatchesAccess::resumed(*run.batches, file.archive.metadata[key]);
    }
    file.require_same("batches", batches ? describe(*batches) : "");
    auto states = take_states(file, run);
    std::vector<double> rates;
    while (rates.size() < parts.size())
      rates.push_back(file.entries.take(rate_key(rates.size()), {}).item());
    const Size step = run.schedule == nullptr ? 0 : file.entries.take_count("schedule");
    if (batches) batches->position = file.entries.take_count("batches");
    file.commit(run.generator);

    // The optimizer may have other models too.
    for (const auto& [cell, value] : file.staged.values) states_with(run, cell).erase(*cell);
    for (auto& [cell, state] : states) states_with(run, cell)[*cell] = std::move(state);
    for (std::size_t k = 0; k < parts.size(); ++k) parts[k]->set_learning_rate(rates[k]);
    if (run.schedule != nullptr) run.schedule->position = step;
    if (batches) *run.batches = *batches;
  });
}

void save_training(const LBFGSTraining& run, const std::filesystem::path& path) {
  Saving file(run.model, "LBFGS", run.generator);
  file.tensors[rate_key(0)] = tensor(run.optimizer.options.lr, DType::f64);
  for (Size k = 0; const auto& pair : OptimizerAccess::history(run.optimizer))
    file.tensors[fmt::format("history.{}", k++)] = stack(pair);
  file.write(path);
}

void load_training(const LBFGSTraining& run, const std::filesystem::path& path) {
  Loading file(run.model, path);
  detail::naming(path, [&] {
    file.require_same("optimizer", "LBFGS");
    std::vector<std::array<Tensor, 2>> history;
    for (std::string key; file.entries.contains(key = fmt::format("history.{}", history.size()));) {
      const Tensor pair = file.entries.take(key);
      if (pair.rank() != 2 || pair.size(0) != 2 ||
          (!history.empty() && pair.size(1) != history[0][0].numel()))
        fail("its {} is {}, not a move and a change of the gradient", key, pair.shape());
      history.push_back({pair[0], pair[1]});
    }
    const double rate = file.entries.take(rate_key(0), {}).item();
    file.commit(run.generator);
    OptimizerAccess::history(run.optimizer) = std::move(history);
    run.optimizer.options.lr = rate;
  });
}

}  // namespace spool
