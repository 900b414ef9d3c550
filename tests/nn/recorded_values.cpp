// The conformance runner holds the library to tests/data/values. This holds that to the headers.

#include "public_names.hpp"
#include "support.hpp"

namespace {

/// Whether some case of this op or module runs in f32 too.
bool is_recorded(const std::string& kind, const std::string& name) {
  static const std::map<std::string, std::string> in_pytorch{{"stddev", "std"},
                                                             {"LayerNorm1D", "LayerNorm"}};
  const std::string key =
      '"' + kind + "\":\"" + (in_pytorch.contains(name) ? in_pytorch.at(name) : name) + '"';
  for (const auto& file :
       std::filesystem::directory_iterator(source_folder / "tests/data/values")) {
    std::ifstream cases(file.path());
    for (std::string line; std::getline(cases, line);) {
      if (mentions(line, {key, "\"f32\":true"})) return true;
    }
  }
  return false;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(recorded_values)

BOOST_AUTO_TEST_CASE(every_public_op_has_values_from_pytorch) {
  BOOST_TEST(public_ops().size() > 130);
  for (const std::string& name : public_ops())
    BOOST_TEST(is_recorded("op", name), name << " has no case in tests/pytorch/record");
}

BOOST_AUTO_TEST_CASE(every_public_layer_has_values_from_pytorch) {
  BOOST_TEST(public_layers().size() > 25);
  for (const std::string& name : public_layers())
    BOOST_TEST(is_recorded("module", name), name << " has no case in tests/pytorch/record");
}

BOOST_AUTO_TEST_SUITE_END()
