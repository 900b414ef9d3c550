#include <algorithm>
#include <iostream>

#include <mpi.h>

#include <spool/autograd/ops.hpp>
#include <spool/autograd/tape/recorder.hpp>
#include <spool/autograd/tracking.hpp>
#include <spool/nn/detail/fields.hpp>
#include <spool/nn/state.hpp>
#include <spool/tensor/create.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/detail/job.hpp>
#include <spool/tensor/primitives/derived.hpp>
#include <spool/train/mpi.hpp>

namespace spool::mpi {

using detail::fail;
using detail::NamedCell;

namespace {

/// Gradients are joined into messages of about this many elements.
constexpr Size bucket_elements = Size{1} << 22;
/// MPI counts elements in an int.
constexpr Size longest_message = Size{1} << 28;

enum class Call : std::uint8_t { broadcast, average, sum, finish };

/// Every collective starts with this one, whose size is fixed, so ranks that disagree all find out.
void agree_on(Call call, const std::vector<NamedCell>& cells = {}) {
  std::string form;
  for (const NamedCell& named : cells)
    form += fmt::format("{} {}{};", named.path, named.cell->dtype(), named.cell->shape());
  const auto code = static_cast<std::uint64_t>(call);
  const std::uint64_t hash = std::hash<std::string>()(form);
  std::array bounds{code, ~code, hash, ~hash};
  MPI_Allreduce(MPI_IN_PLACE, bounds.data(), std::ssize(bounds), MPI_UINT64_T, MPI_MAX,
                MPI_COMM_WORLD);
  constexpr std::array names{"broadcast", "average", "sum", "the end of run"};
  if (bounds[0] != ~bounds[1])
    fail("mpi: the ranks are out of step: one is at {} and another at {}", names.at(~bounds[1]),
         names.at(bounds[0]));
  if (bounds[2] != ~bounds[3])
    fail("mpi: the ranks' models differ in their paths, shapes or dtypes");
}

/// `x` on the CPU, after `send(data, count, type)` has rewritten its pieces. Other holders keep
/// their value.
Tensor exchanged(Tensor x, const auto& send) {
  x = detail::packed(std::exchange(x, {}));
  primitives::make_writable(x);
  MPI_Datatype type = x.dtype() == DType::f32       ? MPI_FLOAT
                      : x.dtype() == DType::f64     ? MPI_DOUBLE
                      : x.dtype() == DType::i64     ? MPI_INT64_T
                      : x.dtype() == DType::boolean ? MPI_BYTE
                                                    : MPI_UINT16_T;
  for (Size start = 0; start < x.numel(); start += longest_message) {
    send(detail::writable<std::byte>(x) + start * detail::item_size(x.dtype()),
         static_cast<int>(std::min(longest_message, x.numel() - start)), type);
  }
  return x;
}

Tensor summed_over_ranks(Tensor x) {
  return exchanged(std::move(x), [](std::byte* data, int count, MPI_Datatype type) {
    MPI_Allreduce(MPI_IN_PLACE, data, count, type, MPI_SUM, MPI_COMM_WORLD);
  });
}

Tensor from_rank(int root, Tensor x) {
  return exchanged(std::move(x), [root](std::byte* data, int count, MPI_Datatype type) {
    MPI_Bcast(data, count, type, root, MPI_COMM_WORLD);
  });
}

/// Each float becomes `root`'s, plus the mean of the differences from that. So one that is the same
/// on every rank keeps its bits, and may be infinite.
void average_buffers(const std::vector<detail::Cell*>& buffers, double share, int root) {
  std::vector<Tensor> floats;
  for (detail::Cell* cell : buffers) {
    if (is_floating(cell->dtype())) {
      floats.push_back(to(flatten(to(cell->value(), Device::cpu())), DType::f64));
    } else {
      cell->store(cell->adopt(from_rank(root, cell->value())));
    }
    cell->has_diverged = false;
  }
  if (floats.empty()) return;
  const Tensor own = cat(floats), base = from_rank(root, own);
  const Tensor mean =
      base +
      summed_over_ranks(share > 0 ? where(own == base, 0, share * (own - base)) : zeros_like(own));
  Size start = 0;
  for (detail::Cell* cell : buffers) {
    if (!is_floating(cell->dtype())) continue;
    const Size end = start + cell->shape().numel();
    cell->store(
        cell->adopt(reshape(slice(mean, 0, std::exchange(start, end), end), cell->shape())));
  }
}

void average_bucket(std::span<const Tensor> parameters, double share, Gradients& gradients) {
  std::vector<Tensor> parts;
  for (const Tensor& parameter : parameters)
    parts.push_back(flatten(share > 0 ? gradients.get_or_zeros(parameter) : zeros_like(parameter)));
  const Tensor joined = summed_over_ranks(cat(parts) * share);
  Size start = 0;
  for (const Tensor& parameter : parameters) {
    gradients.set(parameter,
                  reshape(slice(joined, 0, start, start + parameter.numel()), parameter.shape()));
    start += parameter.numel();
  }
}

}  // namespace

World::World() {
  MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
  MPI_Comm_size(MPI_COMM_WORLD, &size_);
  MPI_Comm neighbours = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &neighbours);
  MPI_Comm_rank(neighbours, &local_rank_);
  MPI_Comm_free(&neighbours);
}

Tensor World::shard(const Tensor& rows) const {
  return slice(rows, 0, rows.size(0) * rank_ / size_, rows.size(0) * (rank_ + 1) / size_);
}

void World::broadcast(nn::ModuleRef model) const {  // NOLINT(*-to-static): only valid inside `run`
  agree_on(Call::broadcast, detail::state_cells(model));
  io::TensorMap state = nn::state_dict(model);
  for (auto& [path, value] : state) value = from_rank(0, value);
  nn::load_state_dict(model, std::move(state));
  if (!detail::job.shared_seed) return;
  std::uint64_t seed = default_generator().seed();
  MPI_Bcast(&seed, 1, MPI_UINT64_T, 0, MPI_COMM_WORLD);
  detail::job.shared_seed = seed;
}

Gradients World::average(nn::ModuleRef model, Gradients gradients, Size count) const {
  if (count < 0) fail("mpi: average: the count is {}; it must not be negative", count);
  const NoGrad no_grad;
  std::vector<NamedCell> cells = detail::state_cells(model);
  std::erase_if(cells, [](const NamedCell& named) {
    return !named.is_first || named.cell->identity().frozen;
  });
  agree_on(Call::average, cells);

  // A rank with no examples may still have gradients, zeros or NaN, which must count for nothing.
  if (count == 0) gradients = {};
  std::vector<Size> tally;
  tally.reserve(cells.size());
  for (const auto& [path, cell, kind, is_first] : cells)
    tally.push_back(
        Size{cell->identity() ? gradients.contains(cell->value()) : cell->has_diverged});
  tally.push_back(count);
  tally = summed_over_ranks(tensor(tally)).to_vector<Size>();
  if (tally.back() == 0) fail("mpi: average: no rank has any example");

  const double share = static_cast<double>(count) / static_cast<double>(tally.back());
  std::vector<detail::Cell*> buffers;
  std::vector<Tensor> bucket;
  Size elements = 0;
  for (std::size_t i = 0; i < cells.size(); ++i) {
    detail::Cell& cell = *cells[i].cell;
    if (tally[i] > 0 && !cell.identity()) buffers.push_back(&cell);
    if (tally[i] > 0 && cell.identity()) elements += bucket.emplace_back(cell.value()).numel();
    if (bucket.empty() || (elements < bucket_elements && i + 1 < cells.size())) continue;
    average_bucket(std::exchange(bucket, {}), share, gradients);
    elements = 0;
  }
  if (buffers.empty()) return gradients;
  int first_with_examples = count > 0 ? rank_ : size_;
  MPI_Allreduce(MPI_IN_PLACE, &first_with_examples, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
  average_buffers(buffers, share, first_with_examples);
  return gradients;
}

double World::sum(double value) const {  // NOLINT(*-to-static)
  agree_on(Call::sum);
  const DefaultDevice with_f64(Device::cpu());
  return summed_over_ranks(full({}, value, DType::f64)).item();
}

int run(const std::function<void(const World&)>& body) {
  int was_started = 0, has_ended = 0, provided = 0;
  MPI_Initialized(&was_started);
  MPI_Finalized(&has_ended);
  if (has_ended != 0)
    fail("mpi::run: MPI has ended, and cannot start again; to run twice, call MPI_Init yourself");
  if (was_started == 0) MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  const World world;
  const detail::Setting in_job(detail::job,
                               world.size() == 1 ? detail::Job() : detail::Job{world.rank(), 0});
  try {
    body(world);
    agree_on(Call::finish);
  } catch (const std::exception& error) {
    std::cout.flush();
    std::cerr << fmt::format("rank {}: {}\n", world.rank(), error.what());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  return was_started != 0 ? 0 : MPI_Finalize();
}

}  // namespace spool::mpi
