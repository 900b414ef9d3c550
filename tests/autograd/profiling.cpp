#include <thread>

#include <nlohmann/json.hpp>

#include "support.hpp"

namespace {

/// An op that takes at least this long in each direction, which sleeping guarantees.
constexpr std::chrono::duration<double> nap(0.01);

Tensor slow(const Tensor& x) {
  std::this_thread::sleep_for(nap);
  return record("slow", detach(x), wrt(x, [](const Tensor& dy) {
                  std::this_thread::sleep_for(nap);
                  return dy;
                }));
}

struct Gated {
  Tensor operator()(const Tensor& x) const { return down(slow(up(x)) * gain); }

  nn::Linear up{4, 8}, down{8, 4};
  Parameter gain{ones({8})};
  SPOOL_FIELDS(up, down, gain)
};

struct Stack {
  Tensor operator()(const Tensor& x) const { return head(blocks[1](blocks[0](x))); }

  std::array<Gated, 2> blocks;
  nn::Sequential head{tanh, nn::Linear(4, 1)};
  nn::Linear unused{1, 1};
  SPOOL_FIELDS(blocks, head, unused)
};

std::vector<std::string> ops_by_layer(const Profiler& profiler) {
  std::vector<std::string> counts;
  for (const auto& [path, total] : profiler.layers())
    counts.push_back(path + ' ' + std::to_string(total.calls));
  return counts;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(profiling, OnCpu)

BOOST_FIXTURE_TEST_CASE(the_profiler_counts_calls_and_bytes_by_op, OnCpu) {
  const Fusing op_by_op(Fusing::never);
  const Tensor x = track(ones({1000}));
  std::ostringstream table;
  {
    const Profiler profiler(table);
    backward(sum(exp(exp(x))));
    const auto rows = profiler.rows();
    const Profiler::Row& row = *std::ranges::find(rows, "exp", &Profiler::Row::op);
    BOOST_TEST(row.calls == 2);
    BOOST_TEST(row.bytes >= 4 * 4000);
  }
  BOOST_TEST(mentions(table.str(), {"backward ms", "exp", "sum"}));
}

BOOST_AUTO_TEST_CASE(each_op_is_charged_to_its_layer_and_to_those_around_that) {
  const Stack model;
  std::ostringstream table;
  {
    const Profiler profiler(model, table);
    backward(sum(model(ones({2, 4}))));
    const std::vector<std::string> expected{" 11",           "blocks 8",        "blocks.0 4",
                                            "blocks.0.up 1", "blocks.0.down 1", "blocks.1 4",
                                            "blocks.1.up 1", "blocks.1.down 1", "head 2",
                                            "head.0 1",      "head.1 1"};
    BOOST_TEST(ops_by_layer(profiler) == expected, boost::test_tools::per_element());
    const auto layers = profiler.layers();
    for (const std::size_t block : {2, 5}) {
      const Profiler::Row &all = layers[block].total, &up = layers[block + 1].total,
                          &down = layers[block + 2].total;
      BOOST_TEST(all.forward_seconds - up.forward_seconds - down.forward_seconds >= nap.count());
      BOOST_TEST(all.backward_seconds - up.backward_seconds - down.backward_seconds >= nap.count());
      BOOST_TEST(up.backward_seconds > 0);
    }
  }
  BOOST_TEST(mentions(table.str(), {"(all)", "blocks.1.down"}));
}

BOOST_AUTO_TEST_CASE(a_tied_layer_and_a_frozen_one_are_charged_at_their_own_paths) {
  const nn::Linear first(4, 4), second(4, 4);
  nn::tie(first, second);
  const nn::Sequential model{first, second, nn::Linear(4, 4)};
  nn::freeze(model.layers[2]);
  std::ostringstream table;
  const Profiler profiler(model, table);
  model(ones({4}));
  const std::vector<std::string> expected{" 3", "0 1", "1 1", "2 1"};
  BOOST_TEST(ops_by_layer(profiler) == expected, boost::test_tools::per_element());
}

BOOST_AUTO_TEST_CASE(a_trace_nests_ops_in_layers_and_keeps_names_as_text) {
  const std::map<std::string, nn::Sequential> model{{"a\"\n\xff", {slow, nn::Linear(4, 1)}}};
  std::ostringstream table;
  {
    const Profiler profiler(model, table, {.trace = folder / "trace.json"});
    backward(sum(model.begin()->second(track(ones({4})))));
  }
  std::vector<std::pair<std::string, double>> open;
  std::map<std::string, double> microseconds;
  double now = 0;
  for (const auto& event : nlohmann::json::parse(read(folder / "trace.json"))) {
    BOOST_TEST(event["ts"].get<double>() >= now);
    now = event["ts"];
    if (event["ph"] == "B") {
      open.emplace_back(event["name"], now);
      continue;
    }
    BOOST_REQUIRE(!open.empty() && open.back().first == event["name"].get<std::string>());
    std::string stack;
    for (const auto& [name, start] : open) stack += '/' + name;
    microseconds[stack] += now - open.back().second;
    open.pop_back();
  }
  BOOST_TEST(open.empty());
  const std::string name = "a\"\n\uFFFD", layer = '/' + name + '/' + name + ".0/";
  BOOST_TEST(microseconds[layer + "slow"] >= 1e6 * nap.count());
  BOOST_TEST(microseconds[layer + "slow backward"] >= 1e6 * nap.count());
  BOOST_TEST(microseconds.contains("/sum"));
}

BOOST_AUTO_TEST_CASE(a_trace_that_cannot_be_written_is_reported) {
  CHECK_ERROR(Profiler({.trace = folder / "missing" / "trace.json"}), "cannot write", "missing");
  std::ostringstream table;
  {
    const Profiler profiler(table, {.trace = "/dev/full"});
  }
  BOOST_TEST(mentions(table.str(), {"could not be written"}));
}

BOOST_AUTO_TEST_SUITE_END()
