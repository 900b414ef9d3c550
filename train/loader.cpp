#include <condition_variable>
#include <deque>
#include <thread>

#include <spool/autograd/needs.hpp>
#include <spool/autograd/ops.hpp>
#include <spool/autograd/tracking.hpp>
#include <spool/tensor/detail/fail.hpp>
#include <spool/tensor/detail/setting.hpp>
#include <spool/tensor/primitives/derived.hpp>
#include <spool/tensor/random.hpp>
#include <spool/train/loader.hpp>

namespace spool::detail {

class Prefetcher::Workers {
 public:
  Workers(Batches& batches, std::function<Tensors(Size)> example, const LoaderOptions& options)
      : batches_(batches),
        planned_(batches),
        example_(std::move(example)),
        depth_(Size{options.workers} * options.ahead) {
    if (options.workers < 0 || options.workers > 256 || options.ahead < 1)
      fail("Loader: there are {} workers, {} batches ahead; it takes 0 to 256, and 1 or more",
           options.workers, options.ahead);
    plan(depth_);
    for (int count = 0; count < options.workers; ++count)
      threads_.emplace_back([this](const std::stop_token& stop) { serve(stop); });
  }
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers() { abandon(); }

  Tensors next() {
    // The batches may have been moved on, or restored.
    if (planned_.position - std::ssize(results_) != batches_.position ||
        !are_alike(planned_, batches_)) {
      abandon();
      planned_ = batches_;
    }
    plan(depth_ + 1);
    if (threads_.empty()) take_task()->run();
    const std::shared_ptr<Task> task = std::move(results_.front());
    results_.pop_front();
    ++batches_.position;
    task->is_done.wait(false);
    if (task->failure) std::rethrow_exception(task->failure);
    Tensors tensors = std::move(task->result);
    for (Tensor& x : tensors) x = moved(x, default_device());
    return tensors;
  }

 private:
  /// A `std::future` would use libstdc++'s thread-local variables, and libspool could then not be
  /// loaded by a program that has used them too, as Python has once it imports PyTorch.
  struct Task {
    explicit Task(std::function<Tensors()> its_work) : work(std::move(its_work)) {}

    void run() {
      try {
        result = work();
      } catch (...) {
        failure = std::current_exception();
      }
      is_done = true;
      is_done.notify_one();
    }

    std::function<Tensors()> work;
    Tensors result;
    std::exception_ptr failure;
    std::atomic<bool> is_done = false;
  };

  static bool are_alike(const Batches& a, const Batches& b) {
    const auto settings = [](const Batches& x) {
      return std::tuple(x.count(), x.batch_size(), x.options().seed, x.options().shuffle,
                        x.options().drop_last);
    };
    return settings(a) == settings(b);
  }

  void plan(Size count) {
    const DefaultDevice here(Device::cpu());
    while (std::ssize(results_) < count) {
      // A large odd step makes each example's seed one that nobody would choose.
      const auto seed_of = [seed = planned_.options().seed.value_or(0),
                            before = planned_.epoch() * planned_.count()](Size index) {
        return seed + 0xe7037ed1a0b428db * static_cast<std::uint64_t>(before + index + 1);
      };
      auto task = std::make_shared<Task>(
          [this, seed_of, indices = planned_.next().to_vector<Size>(), round = round_.load()] {
            std::vector<Tensors> examples;
            for (const Size index : indices) {
              if (round != round_) return Tensors();
              examples.push_back(make(index, seed_of(index)));
            }
            return stacked(examples, indices);
          });
      results_.push_back(task);
      const std::scoped_lock lock(mutex_);
      tasks_.push_back(std::move(task));
      has_task_.notify_one();
    }
  }

  Tensors make(Size index, std::uint64_t seed) const {
    const NoGrad no_grad;
    const DefaultDevice here(Device::cpu());
    const DefaultDType as_the_caller(dtype_);
    const Setting own_draws(default_generator(), Generator(seed));
    Tensors tensors = example_(index);
    for (Tensor& x : tensors) x = primitives::lasting(moved(x, Device::cpu()));
    return tensors;
  }

  static Tensors stacked(const std::vector<Tensors>& examples, const std::vector<Size>& indices) {
    const Tensors& first = examples[0];
    std::vector<Tensors> parts(first.size());
    for (std::size_t k = 0; k < examples.size(); ++k) {
      if (examples[k].size() != first.size())
        fail("Loader: examples {} and {} have {} and {} tensors", indices[0], indices[k],
             first.size(), examples[k].size());
      for (std::size_t part = 0; part < first.size(); ++part) {
        if (examples[k][part].shape() != first[part].shape()) {
          fail(
              "Loader: tensor {} is {} in example {}, but {} in example {}; crop or pad them to "
              "one shape",
              part, first[part].shape(), indices[0], examples[k][part].shape(), indices[k]);
        }
        parts[part].push_back(examples[k][part]);
      }
    }
    Tensors stacks;
    for (const Tensors& each : parts) stacks.push_back(stack(each));
    return stacks;
  }

  std::shared_ptr<Task> take_task() {
    auto task = std::move(tasks_.front());
    tasks_.pop_front();
    return task;
  }

  void serve(const std::stop_token& stop) {
    for (std::unique_lock lock(mutex_); has_task_.wait(lock, stop, [&] { return !tasks_.empty(); });
         lock.lock()) {
      const auto task = take_task();
      lock.unlock();
      task->run();
    }
  }

  /// A batch that is being made stops after its present example.
  void abandon() {
    ++round_;
    results_.clear();
    const std::scoped_lock lock(mutex_);
    tasks_.clear();
  }

  Batches& batches_;
  /// A copy that runs ahead.
  Batches planned_;
  std::function<Tensors(Size)> example_;
  Size depth_;
  DType dtype_ = default_dtype();
  std::deque<std::shared_ptr<Task>> results_;
  std::atomic<int> round_ = 0;

  std::mutex mutex_;
  std::condition_variable_any has_task_;
  std::deque<std::shared_ptr<Task>> tasks_;
  /// Last, so that they are joined first.
  std::vector<std::jthread> threads_;
};

Prefetcher::Prefetcher(Batches& batches, std::function<Tensors(Size)> example,
                       const LoaderOptions& options)
    : workers_(std::make_unique<Workers>(batches, std::move(example), options)) {}

Prefetcher::~Prefetcher() = default;

Tensors Prefetcher::next() { return workers_->next(); }

}  // namespace spool::detail
