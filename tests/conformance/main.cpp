// Runs reference cases, one to a line of each .jsonl file, through the public API.
// docs/testing.md describes their form.

#include <fstream>

#include <CLI/CLI.hpp>

#include "case.hpp"

namespace conformance {
namespace {

namespace fs = std::filesystem;
using Named = std::map<std::string, Tensor>;

const json nothing = json::object();

const json& field(const json& object, const char* name) {
  return object.contains(name) ? object[name] : nothing;
}

/// `sum(wave(phase + i) * x[i])` over the row-major positions `i`.
Tensor weighted_sum(const Tensor& x, Tensor (*wave)(const Tensor&), double phase) {
  const Tensor weights = wave(to(arange(x.numel()), DType::f64) + phase);
  return sum(to(reshape(weights, x.shape()), x.dtype()) * x);
}

Tensor loss_of(const Tensors& outputs, bool squared) {
  Tensor total = zeros({});
  for (double phase = 1; const Tensor& output : outputs) {
    if (output.tracked()) total += weighted_sum(squared ? square(output) : output, cos, phase);
    phase += 7;
  }
  return total;
}

Named gradients_of(const Tensor& loss, const Named& inputs, const BackwardOptions& options) {
  const Gradients found = loss.tracked() ? backward(loss, options) : Gradients();
  Named result;
  for (const auto& [name, input] : inputs) result[name] = found.get_or_zeros(input);
  return result;
}

void expect_all(const std::string& what, const Named& got, const json& wanted, double tolerance) {
  for (const auto& item : wanted.items()) {
    if (!got.contains(item.key())) throw Error(what + " " + item.key() + " is missing");
    expect_match(what + " " + item.key(), got.at(item.key()), item.value(), tolerance);
  }
}

void check_results(const json& test, const Tensors& outputs, const Named& inputs,
                   const Variant& variant, bool second_order) {
  if (outputs.size() != test.at("outputs").size())
    throw Error("there are " + std::to_string(outputs.size()) + " outputs");
  for (std::size_t k = 0; k < outputs.size(); ++k) {
    if (is_floating(outputs[k].dtype()) && outputs[k].dtype() != variant.dtype)
      throw Error("an output is " + to_string(outputs[k].dtype()));
    expect_match("output " + std::to_string(k), outputs[k], test["outputs"][k], variant.tolerance);
  }
  if (test.contains("grads"))
    expect_all("gradient", gradients_of(loss_of(outputs, false), inputs, {.retain = true}),
               test["grads"], variant.tolerance);
  if (!second_order || !test.contains("hvp")) return;
  Tensor along = zeros({});
  for (const auto& [name, gradient] :
       gradients_of(loss_of(outputs, true), inputs, {.create_graph = true}))
    along += weighted_sum(gradient, sin, 1);
  expect_all("hvp", gradients_of(along, inputs, {}), test["hvp"], variant.tolerance);
}

Named tensors_in(const json& object, const Variant& variant) {
  Named result;
  for (const auto& item : object.items()) result[item.key()] = tensor_in(item.value(), variant);
  return result;
}

void run_module(const json& test, Arguments& args, const Variant& variant, bool second_order) {
  const Arguments config(test.at("config"), variant, nothing);
  const AnyModule module = make_module(test["module"], config, variant.dtype);
  config.require_all_read();
  const nn::Layer& model = module.holder[0];
  nn::load_state_dict(model, tensors_in(test.at("state"), variant));
  nn::set_training(model, test.value("train", false));
  for (const auto& [path, parameter] : nn::named_parameters(model)) {
    if (field(test, "grads").contains(path)) args.tracked[path] = parameter;
  }
  check_results(test, module.call(args), args.tracked, variant, second_order);
  expect_all("state", nn::state_dict(model), field(test, "state_after"), variant.tolerance);
}

void run_optimizer(const json& test, const Variant& variant) {
  const Arguments config(test.at("config"), variant, nothing);
  const auto optimizer = make_optimizer(test["optimizer"], config);
  config.require_all_read();
  std::map<std::string, Parameter> model;
  for (const auto& [name, value] : tensors_in(test.at("params"), variant))
    model[name] = Parameter(value);
  for (const json& step : test.at("steps")) {
    Gradients gradients;
    for (const auto& [name, value] : tensors_in(step.at("grads"), variant))
      gradients.set(model.at(name), value);
    std::set<std::string> unused;
    for (const auto& item : optimizer->update(model, gradients).unused) unused.insert(item.path);
    if (unused != step.at("unused").get<std::set<std::string>>())
      throw Error("reported unused: " + json(unused).dump());
  }
  expect_all("result", nn::state_dict(model), test.at("result"), variant.tolerance);
}

void run_file(const json& test, const fs::path& folder) {
  const auto name = test["file"].get<std::string>();
  const bool refused = test.value("refused", false);
  Named tensors;
  try {
    tensors = io::load(folder / name).tensors;
  } catch (const Error& error) {
    if (refused && std::string_view(error.what()).find(name) != std::string_view::npos) return;
    throw;
  }
  if (refused) throw Error("the file was not refused");
  if (tensors.size() != test.at("tensors").size())
    throw Error("there are " + std::to_string(tensors.size()) + " tensors");
  expect_all("tensor", tensors, test["tensors"], 0);
}

void run_variant(const json& test, const Variant& variant, bool second_order) {
  if (test.contains("optimizer")) return run_optimizer(test, variant);
  const DefaultDType same_dtype(variant.dtype);
  Arguments args(test.at("args"), variant, field(test, "grads"));
  if (test.contains("module")) {
    run_module(test, args, variant, second_order);
  } else {
    check_results(test, run_op(test.at("op"), args), args.tracked, variant, second_order);
  }
  args.require_all_read();
}

bool passes(const std::string& line, const fs::path& file, bool second_order) {
  constexpr std::array<Variant, 3> variants{{{"f64", DType::f64, false, 1e-9},
                                             {"f64, strided", DType::f64, true, 1e-9},
                                             {"f32", DType::f32, false, 1e-4}}};
  std::string id = file, stage = "reading";
  try {
    const json test = json::parse(line);
    id = test.value("id", id);
    if (test.contains("file")) run_file(test, file.parent_path());
    for (const Variant& variant : variants) {
      const bool is_double = variant.dtype == DType::f64;
      stage = variant.name;
      if (!test.contains("file") && (is_double || test.value("f32", false)))
        run_variant(test, variant, second_order && is_double);
    }
    return true;
  } catch (const std::exception& error) {
    std::cout << id << " (" << stage << "): " << error.what() << '\n';
    return false;
  }
}

std::set<fs::path> case_files(const std::vector<std::string>& paths) {
  std::set<fs::path> files;
  for (const std::string& path : paths) {
    if (!fs::is_directory(path)) {
      files.insert(path);
      continue;
    }
    for (const auto& entry : fs::recursive_directory_iterator(path)) {
      if (entry.path().extension() == ".jsonl") files.insert(entry.path());
    }
  }
  return files;
}

}  // namespace
}  // namespace conformance

int main(int argc, char** argv) {
  CLI::App app("Runs the reference cases in every .jsonl file under the paths.");
  std::vector<std::string> paths;
  bool first_order = false;
  app.add_option("paths", paths)->required()->check(CLI::ExistingPath);
  app.add_flag("--first-order", first_order, "Leave out the second derivatives");
  CLI11_PARSE(app, argc, argv);

  std::cerr << spool::build_info() << '\n';
  int passed = 0, failed = 0;
  for (const auto& file : conformance::case_files(paths)) {
    std::ifstream stream(file);
    for (std::string line; std::getline(stream, line);) {
      if (line.find_first_not_of(" \r") != std::string::npos)
        ++(conformance::passes(line, file, !first_order) ? passed : failed);
    }
  }
  std::cout << passed << " passed, " << failed << " failed\n";
  return failed == 0 && passed > 0 ? 0 : 1;
}
