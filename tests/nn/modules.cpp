#include <spool/nn/config.hpp>

#include "support.hpp"

namespace {

struct Highway {
  nn::Linear gate, body;
  Parameter scale{ones({1})};
  SPOOL_FIELDS(gate, body, scale)

  explicit Highway(Size width) : gate(width, width), body(width, width) {}

  Tensor operator()(const Tensor& x) const {
    const Tensor t = sigmoid(gate(x));
    return t * gelu(body(x)) * scale + (1 - t) * x;
  }
};

std::string paths_of(nn::ModuleRef model) {
  std::string paths;
  for (const auto& [path, parameter] : nn::named_parameters(model)) paths += path + ' ';
  return paths;
}

struct TiedPair {
  nn::Linear a{2, 2}, b{2, 2};
  SPOOL_FIELDS(a, b)
  TiedPair() { nn::tie(a.weight, b.weight); }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(modules, Fixture)

BOOST_AUTO_TEST_CASE(paths_go_through_containers) {
  struct Model {
    std::vector<Highway> blocks{Highway(2)};
    std::optional<nn::LayerNorm1D> absent;
    std::map<int, std::array<Parameter, 1>> v{{7, {Parameter(ones({}))}}};
    nn::Sequential tail{tanh, nn::Linear(2, 2, {.bias = false})};
    SPOOL_FIELDS(blocks, absent, v, tail)
  };
  BOOST_TEST(paths_of(Model{}) ==
             "blocks.0.gate.weight blocks.0.gate.bias blocks.0.body.weight blocks.0.body.bias "
             "blocks.0.scale v.7.0 tail.1.weight ");
  BOOST_TEST(gradcheck(Highway(3), randn({2, 3})));
}

BOOST_AUTO_TEST_CASE(sharing_needs_a_tie) {
  CHECK_ERROR(nn::named_parameters(std::vector(2, nn::Linear(2, 2))), "0.weight and 1.weight",
              "nn::tie");
  const TiedPair copy = nn::clone(TiedPair{});
  BOOST_TEST(paths_of(copy) == "a.weight a.bias b.bias ");
  copy.a.weight.assign(eye(2));
  BOOST_TEST(same(copy.b.weight, eye(2)));
  CHECK_ERROR(nn::tie(Parameter(eye(2)), copy.a.weight), "already tied");
  CHECK_ERROR(nn::tie(nn::Linear(2, 2), nn::Linear(2, 3)), "[2, 2]", "[3, 2]");
}

BOOST_AUTO_TEST_CASE(a_clone_is_deep_and_can_be_blended_converted_and_reset) {
  const nn::Sequential model{Highway(2), nn::Dropout(1)}, copy = nn::clone(model);
  const Parameter &scale = model.layers[0].as<Highway>().scale,
                  &copied = copy.layers[0].as<Highway>().scale;
  scale.assign(tensor({3.0}));
  nn::set_training(copy, false);
  BOOST_TEST(same(model(ones({2})), zeros({2})));
  BOOST_TEST(!same(copy(ones({2})), zeros({2})));
  nn::blend(copy, model, 0.25);
  BOOST_TEST(copied.item() == 1.5);
  const nn::Buffer mask(tensor({0.0, -inf}));
  nn::blend(mask, nn::clone(mask), 0.25);
  BOOST_TEST(same(mask, tensor({0.0, -inf})));
  nn::copy_state(copy, model);
  BOOST_TEST(same_state(copy, model));
  nn::reset_parameters(nn::to(copy, DType::f64));
  BOOST_TEST((copied.item() == 1 && copied.dtype() == DType::f64 && scale.dtype() == DType::f32));
  BOOST_TEST(
      !same(copy.layers[0].as<Highway>().gate.weight, model.layers[0].as<Highway>().gate.weight));
}

BOOST_AUTO_TEST_CASE(frozen_parameters_get_no_gradient) {
  const Highway model(2);
  nn::freeze(model.gate);
  BOOST_TEST(backward(sum(model(ones({2})))).size() == 3);
  BOOST_TEST(mentions(nn::summary(model), {"frozen", "13 parameters, 7 trainable"}));
  nn::unfreeze(model);
  BOOST_TEST(backward(sum(model(ones({2}))), model.gate).size() == 2);
}

BOOST_AUTO_TEST_CASE(substituted_parameters_pass_gradients_on) {
  const nn::Linear layer(2, 1, {.bias = false});
  const auto f = [&](const Tensor& w) {
    return nn::to(nn::with_parameters(layer, {2 * w}), DType::f64)(tensor({1.0, 3.0}));
  };
  BOOST_TEST(same(slope(f, ones({1, 2})), tensor({{2, 6}})));
  BOOST_TEST(gradcheck(f, ones({1, 2})));
  CHECK_ERROR(f(ones({2, 2})), "weight", "[2, 2]");
}

BOOST_AUTO_TEST_CASE(widths_are_inferred_by_one_pass) {
  using nn::infer;
  struct Scale {
    Parameter gain{{infer}, nn::init::ones};
    SPOOL_FIELDS(gain)
    Tensor operator()(const Tensor& x) const {
      return nn::infer_shape(gain, {x.size(-1)}), x * gain;
    }
  };
  const nn::Sequential model{nn::Linear(infer, 100), nn::BatchNorm1d(infer), Scale{},
                             nn::GeluLayer(infer, infer, {.normalize = true})};
  const Tensor x = randn({4, 25});
  CHECK_ERROR(model(x), "nn::initialize");
  CHECK_ERROR(nn::initialize(nn::clone(model), x), "target");
  nn::initialize(model, x, tensor({0, 6, 2, 2}));
  const io::TensorMap state = nn::state_dict(model);
  BOOST_TEST(state.at("3.weight").shape() == (Shape{7, 100}));
  BOOST_TEST(allclose(amax(abs(state.at("0.bias"))), tensor(0.19), {.atol = 0.01}));
  BOOST_TEST(state.at("1.num_batches_tracked").item() == 0);
  BOOST_TEST(gradcheck(model, x));
  CHECK_ERROR(nn::initialize(Highway(infer), x, x), "only one");
}

BOOST_AUTO_TEST_CASE(loading_restores_a_model_and_fixes_its_widths) {
  const nn::Linear saved(3, 2);
  for (const char* name : {"m.safetensors", "m.npz"}) {
    const nn::Linear loaded(nn::infer, nn::infer);
    nn::save(saved, folder / name);
    nn::load(loaded, folder / name);
    BOOST_TEST(same_state(saved, loaded));
    BOOST_TEST(backward(sum(loaded(ones({3}))))[loaded.bias].shape() == Shape{2});
  }
}

BOOST_AUTO_TEST_CASE(loading_is_strict_and_all_or_nothing) {
  const Highway model(2), before = nn::clone(model);
  io::TensorMap state = nn::state_dict(Highway(2));
  state["scale"] = ones({2});
  state["old.bias"] = state.extract("gate.bias").mapped();
  CHECK_ERROR(nn::load_state_dict(model, state), "misshapen: scale", "missing: gate.bias",
              "unexpected: old.bias");
  BOOST_TEST(same_state(model, before));
  const auto rename = [](const std::string& name) -> std::optional<std::string> {
    return name == "scale" ? std::nullopt : std::optional(name == "old.bias" ? "gate.bias" : name);
  };
  BOOST_TEST(nn::load_state_dict(model, state, {.allow_missing = true, .rename = rename}).missing ==
             std::vector<std::string>{"scale"});
  BOOST_TEST(same(model.gate.bias, state["old.bias"]));
}

BOOST_AUTO_TEST_CASE(one_of_two_tied_names_is_enough_but_they_must_agree) {
  const TiedPair model;
  io::TensorMap state = nn::state_dict(model);
  state["b.weight"] = eye(2);
  CHECK_ERROR(nn::load_state_dict(model, state), "a.weight and b.weight");
  state.erase("a.weight");
  nn::load_state_dict(model, state);
  BOOST_TEST(same(model.a.weight, eye(2)));
}

BOOST_AUTO_TEST_CASE(a_later_format_is_refused) {
  io::save_safetensors(folder / "new", {}, {{"spool_format", "3"}});
  CHECK_ERROR(nn::load(Highway(2), folder / "new"), "format 3");
}

BOOST_AUTO_TEST_CASE(a_config_builds_builtin_and_registered_layers) {
  nn::register_layer("Highway.v1", [](const nn::LayerConfig& config) {
    return Highway(config.get<Size>("width"));
  });
  const nn::Sequential model = nn::from_config_file(write("c.json",
                                                          "\xef\xbb\xbf// a sweep\r\n"
                                                          R"({"layers": [
      {"type": "GRU.v1", "hidden": 2, "bidirectional": true, "last": true}, {"type": "Gelu.v1", "out": 3.0, "normalize": true},
      {"type": "Residual.v1", "layers": [{"type": "Highway.v1", "width": 3}]}, {"type": "Affine.v1"}]})"));
  nn::initialize(model, ones({2, 5, 6}), ones({2, 9}));
  BOOST_TEST(model(ones({4, 5, 6})).shape() == (Shape{4, 9}));
  BOOST_TEST(
      mentions(paths_of(model), {"0.weight_ih_l0_reverse", "1.norm.weight", "2.body.0.scale"}));
  CHECK_ERROR(nn::register_layer("Highway.v1", [](const nn::LayerConfig&) { return relu; }),
              "taken");
  CHECK_ERROR(nn::register_layer("Highway", [](const nn::LayerConfig&) { return relu; }),
              "version");
}

BOOST_AUTO_TEST_CASE(a_bad_config_lists_what_is_known) {
  CHECK_ERROR(nn::from_config(R"([{"type": "Gelu.v2"}])"), "Gelu.v2", "Affine.v1", "Gelu.v1");
  CHECK_ERROR(nn::from_config(R"([{"type": "Gelu.v1", "normalise": true}])"), "layer 0",
              "normalise", "dropout, in, normalize, out");
  CHECK_ERROR(nn::from_config(R"([{"type": "Gelu.v1", "out": 2.5}])"), "whole number");
  CHECK_ERROR(nn::from_config(R"([{"type": "Gelu.v1", "out": 2, "out": 3}])"), "twice");
  CHECK_ERROR(nn::from_config("[\n{,"), "line 2");
  CHECK_ERROR(nn::from_config(std::string(9999, '[')), "nested");
}

BOOST_AUTO_TEST_CASE(to_on_a_buffer_is_the_op) {
  const nn::Buffer buffer(ones({2}));
  BOOST_TEST(to(buffer, DType::i64).dtype() == DType::i64);
  BOOST_TEST(to(buffer, DType::f64).dtype() == DType::f64);
  BOOST_TEST(buffer.dtype() == DType::f32);
}

BOOST_AUTO_TEST_CASE(one_cell_can_be_reset) {
  const Parameter weight(ones({2}));
  weight.assign(zeros({2}));
  weight.reset();
  BOOST_TEST(same(weight, ones({2})));
}

BOOST_AUTO_TEST_CASE(a_failed_inference_fixes_nothing) {
  const nn::Conv2d grouped(nn::infer, 4, 1, {.groups = 2});
  CHECK_ERROR(nn::initialize(grouped, ones({1, 5, 2, 2})), "groups");
  nn::initialize(grouped, ones({1, 6, 2, 2}));
  BOOST_TEST(grouped.weight.shape() == (Shape{4, 3, 1, 1}));
  CHECK_ERROR(nn::initialize(nn::BatchNorm1d(nn::infer), zeros({4, 0})), "positive");
  CHECK_ERROR(nn::initialize(nn::Linear(3, 2 * nn::infer), ones({3}), ones({2})),
              "multiple of infer");
}

BOOST_AUTO_TEST_CASE(a_known_size_is_checked_in_a_layer_with_an_unknown_one) {
  CHECK_ERROR(nn::load_state_dict(nn::Linear(nn::infer, 4),
                                  {{"weight", ones({4, 3})}, {"bias", ones({7})}}),
              "misshapen: bias");
}

BOOST_AUTO_TEST_CASE(a_bias_is_scaled_by_a_weight_that_was_tied_before_it_was_inferred) {
  const nn::Sequential model{nn::Linear(nn::infer, 400), nn::Linear(nn::infer, 400)};
  nn::tie(model.layers[0].as<nn::Linear>().weight, model.layers[1].as<nn::Linear>().weight);
  for (const nn::Sequential& each : {nn::clone(model), model}) {
    nn::initialize(each, ones({400}));
    BOOST_TEST(amax(abs(each.layers[1].as<nn::Linear>().bias)).item() <= 1.0 / 20);
  }
}

BOOST_AUTO_TEST_CASE(copying_into_tied_cells_needs_one_value) {
  const std::array tied{Parameter(ones({})), Parameter(ones({}))},
      apart{Parameter(ones({})), Parameter(zeros({}))};
  nn::tie(tied[0], tied[1]);
  CHECK_ERROR(nn::copy_state(tied, apart), "0 and 1 are tied");
  CHECK_ERROR(nn::blend(tied, apart, 0.5), "0 and 1 are tied");
}

BOOST_AUTO_TEST_CASE(blending_a_mask_makes_no_nan) {
  const nn::Buffer target(tensor({-inf, 0.0})), source(tensor({-inf, 2.0}));
  const NanGuard guard;
  nn::blend(target, source, 0.25);
  BOOST_TEST(same(target, tensor({-inf, 0.5})));
}

BOOST_AUTO_TEST_CASE(a_forgotten_layer_is_reported_at_the_line_that_made_it) {
  const nn::Linear declared(2, 2);
  const auto place = "modules.cpp:" + std::to_string(__LINE__ + 1);
  const nn::GRU forgotten(2, 2);
  const Gradients gradients = backward(sum(declared(forgotten(ones({1, 2})).output)));
  BOOST_TEST(mentions(optim::SGD().update(declared, gradients).unvisited.at(0).path, {place}));
  CHECK_ERROR(optim::SGD().step(declared, gradients), place, "SPOOL_FIELDS");
}

BOOST_AUTO_TEST_CASE(updating_a_parameter_changes_neither_the_tensor_it_came_from_nor_its_reset) {
  const Tensor start = ones({3});
  const Parameter first(start), second(start), alone(ones({3}));
  for (const Parameter& parameter : {first, alone}) {
    optim::SGD({.lr = 0.5}).step(parameter, backward(sum(parameter)));
    BOOST_TEST(same(parameter, full({3}, 0.5)));
    BOOST_TEST(same(start + second, full({3}, 2)));
    parameter.reset();
    BOOST_TEST(same(parameter, start));
  }
}

BOOST_AUTO_TEST_CASE(a_plain_copy_cannot_be_the_target_of_its_original) {
  const nn::Linear model(2, 2);
  const std::vector<nn::Linear> copies{model};
  CHECK_ERROR(nn::blend(copies[0], model, 0.01), "clone");
  CHECK_ERROR(nn::copy_state(copies[0], model), "clone");
  const nn::Linear narrow = nn::to(nn::Linear(2, 2), DType::bf16);
  CHECK_ERROR(nn::blend(narrow, model, 0.001), "round small steps away");
}

BOOST_AUTO_TEST_CASE(a_batch_count_loads_in_every_form_that_pytorch_takes) {
  const nn::BatchNorm1d norm(2);
  io::TensorMap state = nn::state_dict(norm);
  for (const Tensor& count : {tensor({5}), tensor(6.0), tensor({7.0}, DType::f16)}) {
    state["num_batches_tracked"] = count;
    nn::load_state_dict(norm, state);
    BOOST_TEST(nn::state_dict(norm).at("num_batches_tracked").item() == count.item());
  }
  state["num_batches_tracked"] = tensor(0.5);
  CHECK_ERROR(nn::load_state_dict(norm, state), "misshapen");
  state.erase("num_batches_tracked");
  BOOST_TEST(nn::load_state_dict(norm, state).missing.empty());
}

BOOST_AUTO_TEST_CASE(a_transform_comes_before_rounding_to_a_narrow_float) {
  const nn::Linear layer = nn::to(nn::Linear(1, 1, {.bias = false}), DType::f16);
  nn::load_state_dict(layer, {{"weight", tensor({{1e5}})}},
                      {.transform = [](const std::string&, const Tensor& x) { return x / 1000; }});
  BOOST_TEST(layer.weight.item() == 100);
}

BOOST_AUTO_TEST_CASE(an_op_with_a_default_argument_is_a_layer) {
  const Tensor x = randn({3, 4});
  const nn::Sequential model{leaky_relu, normalize, elu, log_softmax, glu, softmax};
  BOOST_TEST(same(model(x), softmax(glu(log_softmax(elu(normalize(leaky_relu(x))))))));
  CHECK_ERROR(nn::Layer(unsqueeze), "modules.cpp:", "second argument", "lambda");
}

BOOST_AUTO_TEST_CASE(a_layers_members_can_be_bound_by_position) {
  const auto [weight, bias] = nn::Linear(3, 4);
  BOOST_TEST((weight.shape() == Shape{4, 3}));
  BOOST_TEST((bias.shape() == Shape{4}));
  static_assert(!std::is_assignable_v<Tensor, Tensor> && !std::is_assignable_v<Parameter&, Tensor>);
}

BOOST_AUTO_TEST_SUITE_END()
