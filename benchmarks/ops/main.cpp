// Times single ops, layers, distributions, optimizers and files on one thread, for compare_ops.py.
//
//   time_ops PATTERN   for each case that matches, prints a line of JSON, and waits for a line
//   time_ops           only lists the public names that have no case, and fails if there are any

#include <regex>

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>
#include <unistd.h>

#include <spool/autograd/tape/sweep.hpp>

#include "../../tests/public_names.hpp"
#include "../computed.hpp"
#include "../timing.hpp"
#include "cases.hpp"

namespace {

constexpr double microseconds_for_each = 25'000;

struct ScratchFolder {
  ScratchFolder() { std::filesystem::create_directories(path); }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  std::filesystem::path path =
      std::filesystem::temp_directory_path() / fmt::format("spool-ops-{}", getpid());
};

std::vector<std::string> names_without_a_case(const Cases& cases) {
  std::set<std::string> used;
  const std::regex word(R"(\w+)");
  for (const Case& each : cases.all)
    used.insert(std::sregex_token_iterator(each.call.begin(), each.call.end(), word), {});
  std::vector<std::string> missing;
  for (const auto& names : {public_ops(), public_layers(), public_distributions(),
                            public_optimizers(), public_file_functions()})
    std::ranges::set_difference(names, used, std::back_inserter(missing));
  return missing;
}

std::string name_of(const Case& each) {
  std::string name = each.call;
  for (const char* separator = " on "; const Input& input : each.inputs)
    name += std::exchange(separator, " ") + input.label;
  return name;
}

/// The results of one call, all computed.
Tensors results_of(const Run& run, const Tensors& inputs) {
  Tensors results = run(inputs[0], inputs[1], inputs[2]);
  if (std::ranges::any_of(results, detail::fusion::is_pending)) {
    std::vector<Tensor*> places;
    for (Tensor& result : results) places.push_back(&result);
    detail::fusion::compute(places);
  }
  return results;
}

nlohmann::json measured(const Case& each) {
  nlohmann::json line{{"name", name_of(each)},
                      {"family", each.family},
                      {"peer", each.peer},
                      {"inputs", scratch_file("inputs.npz")},
                      {"path", scratch_file("peer")},
                      {"tracked", nlohmann::json::array()},
                      {"transposed", nlohmann::json::array()}};
  Tensors inputs(3), tracked(3);
  io::TensorMap saved;
  for (std::size_t k = 0; const Input& input : each.inputs) {
    const std::string name(1, "xyz"[k]);
    saved[name] = tracked[k] = inputs[k] = computed(input.make());
    if (input.label.ends_with("ᵀ")) line["transposed"].push_back(name);
    if (input.is_tracked && is_floating(inputs[k].dtype())) {
      line["tracked"].push_back(name);
      tracked[k] = track(inputs[k]);
    }
    ++k;
  }
  io::save_npz(scratch_file("inputs.npz"), saved);
  const Run run = each.prepare(inputs);
  line["forward"] = fastest_microseconds(
      [&] {
        const NoGrad no_grad;
        results_of(run, inputs);
      },
      microseconds_for_each);

  Tensors seeds;
  for (const Tensor& y : results_of(run, tracked))
    seeds.push_back(y.tracked() ? computed(randn(y.shape(), y.dtype())) : Tensor());
  if (std::ranges::none_of(seeds, &Tensor::defined)) return line;
  // `backward` starts from one result, so several go through the sweep beneath it.
  const auto both_ways = [&] {
    const Tensors results = results_of(run, tracked);
    results.size() == 1 ? backward(results[0], {.seed = seeds[0]})
                        : detail::sweep_reached(results, seeds, {});
  };
  line["backward"] = fastest_microseconds(both_ways, microseconds_for_each);
  return line;
}

}  // namespace

std::filesystem::path scratch_file(const std::string& name) {
  static const ScratchFolder folder;
  return folder.path / name;
}

int main(int count, char** arguments) {
  set_num_threads(1);
  Cases cases;
  add_ops(cases);
  add_numerics(cases);
  add_modules(cases);
  add_equations(cases);
  if (const auto missing = names_without_a_case(cases); !missing.empty()) {
    fmt::print(stderr, "These have no case in benchmarks/ops: {}\n", fmt::join(missing, " "));
    return 1;
  }
  if (count < 2) return 0;
  const std::regex pattern(arguments[1]);
  for (const Case& each : cases.all) {
    if (each.family != arguments[1] && !std::regex_search(name_of(each), pattern)) continue;
    std::cout << measured(each) << '\n' << std::flush;
    if (std::string line; !std::getline(std::cin, line)) break;
  }
}
