#include <spool/nn/detail/loading.hpp>
#include <spool/optim/detail/update.hpp>
#include <spool/tensor/detail/naming.hpp>
#include <spool/train/resume.hpp>

namespace spool {

using detail::fail;
using detail::NamedCell;
using detail::OptimizerAccess;

namespace {

/// An optimizer's state tensors are numbered below this.
constexpr std::size_t most_slots = 64;

std::string state_key(const NamedCell& named, std::string_view part) {
  return fmt::format("optimizer.{}.{}", named.path, part);
}

/// What makes the order of the batches what it is.
std::string describe(const Batches& batches) {
  const BatchOptions& options = batches.options();
  return fmt::format(
      "{} examples in {} batches of {}, {}", batches.count(), batches.per_epoch(),
      batches.batch_size(),
      options.shuffle ? fmt::format("shuffled by seed {}", options.seed) : "in order");
}

/// Hands out the entries of a file, each once.
class Entries {
 public:
  explicit Entries(io::TensorMap tensors) : tensors_(std::move(tensors)) {}

  bool contains(const std::string& key) const { return tensors_.contains(key); }

  Tensor take(const std::string& key, const Shape& shape) {
    auto entry = tensors_.extract(key);
    if (entry.empty()) fail("it has no {}", key);
    if (entry.mapped().shape() != shape)
      fail("its {} is {}, not {}", key, entry.mapped().shape(), shape);
    return std::move(entry.mapped());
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

detail::OptimizerStates take_states(Entries& entries, nn::ModuleRef model,
                                    const detail::StagedLoad& staged) {
  detail::OptimizerStates states;
  for (const NamedCell& named : detail::state_cells(model)) {
    if (!entries.contains(state_key(named, "steps"))) continue;
    detail::ParameterState& state = states[named.cell];
    state.steps = entries.take_count(state_key(named, "steps"));
    for (std::size_t slot = 0; slot < most_slots; ++slot) {
      const std::string key = state_key(named, std::to_string(slot));
      if (!entries.contains(key)) continue;
      state.tensors.resize(slot + 1);
      state.tensors[slot] = entries.take(key, staged.values.at(named.cell).shape());
    }
  }
  return states;
}

}  // namespace

void save_training(const Training& run, const std::filesystem::path& path) {
  const DefaultDevice with_f64(Device::cpu());
  io::TensorMap tensors;
  io::Metadata metadata = detail::format_metadata();
  for (const auto& [key, value] : nn::state_dict(run.model)) tensors["model." + key] = value;
  metadata["optimizer"] = OptimizerAccess::name(run.optimizer);
  tensors["learning_rate"] = tensor(run.optimizer.learning_rate(), DType::f64);
  const detail::OptimizerStates& states = OptimizerAccess::states(run.optimizer);
  for (const NamedCell& named : detail::state_cells(run.model)) {
    if (!named.is_first || !states.contains(named.cell)) continue;
    const detail::ParameterState& state = states.at(named.cell);
    tensors[state_key(named, "steps")] = tensor(state.steps);
    for (std::size_t slot = 0; slot < state.tensors.size(); ++slot) {
      if (state.tensors[slot].defined())
        tensors[state_key(named, std::to_string(slot))] = state.tensors[slot];
    }
  }
  tensors["generator"] = tensor({run.generator.seed(), run.generator.position()});
  if (run.schedule != nullptr) tensors["schedule"] = tensor(run.schedule->position);
  if (run.batches != nullptr) {
    tensors["batches"] = tensor(run.batches->position);
    metadata["batches"] = describe(*run.batches);
  }
  io::save_safetensors(path, tensors, metadata);
}

void load_training(const Training& run, const std::filesystem::path& path) {
  const DefaultDevice with_f64(Device::cpu());
  io::Archive archive = detail::open_saved(path).read_all({.keep_narrow = true});
  if (!archive.metadata.contains("optimizer"))
    fail("{}: it is not from save_training; nn::load reads a model alone", path.string());
  Entries entries(std::move(archive.tensors));
  detail::StagedLoad model =
      detail::stage_load(run.model, detail::Catalogue::of(entries.take_under("model.")), {}, path);
  detail::naming(path, [&] {
    const auto require_same = [&](const std::string& key, const std::string& own) {
      if (archive.metadata[key] != own)
        fail("its {} is \"{}\", but this run's is \"{}\"", key, archive.metadata[key], own);
    };
    require_same("optimizer", OptimizerAccess::name(run.optimizer));
    require_same("batches", run.batches == nullptr ? "" : describe(*run.batches));
    detail::OptimizerStates states = take_states(entries, run.model, model);
    const double rate = entries.take("learning_rate", {}).item();
    const auto generator = entries.take("generator", {2}).to_vector<std::uint64_t>();
    const Size step = run.schedule == nullptr ? 0 : entries.take_count("schedule");
    const Size batch = run.batches == nullptr ? 0 : entries.take_count("batches");
    entries.require_none_left();

    model.commit();
    // The optimizer may have other models too.
    detail::OptimizerStates& own = OptimizerAccess::states(run.optimizer);
    for (const auto& [cell, value] : model.values) own.erase(cell);
    own.merge(states);
    run.optimizer.set_learning_rate(rate);
    run.generator = Generator(generator[0], generator[1]);
    if (run.schedule != nullptr) run.schedule->position = step;
    if (run.batches != nullptr) run.batches->position = batch;
  });
}

}  // namespace spool
