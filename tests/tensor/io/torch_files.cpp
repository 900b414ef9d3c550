// What torch.save wrote. tests/pytorch/sample_files.py says what each file holds.

#include "public_names.hpp"
#include "support.hpp"

using namespace std::string_literals;

namespace {

std::filesystem::path torch_file(const std::string& name) {
  return source_folder / "tests/data/torch" / name;
}

Tensor saved_table() { return reshape(arange(12.0), {3, 4}); }

/// The older format, around one pickle that has no storages.
std::string around_pickle(const std::string& opcodes) {
  return "\x80\x02\x8a\x0al\xfc\x9c\x46\xf9 j\xa8P\x19.\x80\x02M\xe9\x03.\x80\x02}.\x80\x02" +
         opcodes + ".\x80\x02].";
}

std::string repeated(const std::string& text, int count) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(torch_files, Fixture)

BOOST_AUTO_TEST_CASE(a_checkpoint_gives_its_tensors_and_nothing_else) {
  const Tensor table = saved_table();
  for (const char* name : {"zip2.pt", "zip4.pt", "plain2.pt", "plain5.pt"}) {
    BOOST_TEST_INFO_SCOPE(name);
    const io::TensorMap found = io::load(torch_file(name), {.keep_narrow = true}).tensors;
    const io::TensorMap expected{{"model.weight", table},
                                 {"model.tied", table},
                                 {"views.0", transpose(table)},
                                 {"views.1", table[{Slice{1}, Slice{{}, {}, 2}}]},
                                 {"views.2", broadcast_to(table[0], {2, 4})},
                                 {"views.3", table[1]},
                                 {"views.4", zeros({0, 4})},
                                 {"negated", -table},
                                 {"optimizer.state.0.step", tensor(7.0)},
                                 {"loop.0", tensor(11.0)},
                                 {"kinds.bool", tensor({false, true, true})},
                                 {"kinds.uint16", tensor({0, 1, 1})}};
    for (const auto& [key, value] : expected) BOOST_TEST(same(found.at(key), value), key);
    BOOST_TEST(found.size() == expected.size() + 10);
    BOOST_TEST(found.at("kinds.bfloat16").dtype() == DType::bf16);
    for (const auto& [key, value] : found) {
      if (key.starts_with("kinds"))
        BOOST_TEST(same(to(value, DType::f32), tensor({0.0, 1.0, 1.0})), key);
    }
  }
  BOOST_TEST(!std::filesystem::exists("was-run"));
}

BOOST_AUTO_TEST_CASE(tensors_are_found_in_any_container) {
  const io::TensorMap found = io::load(torch_file("containers.pt")).tensors;
  BOOST_TEST(found.size() == 5);
  for (double value = 0;
       const char* key : {"pair.0", "pair.1", "queue.0", "options.scale", "by_loss.0"})
    BOOST_TEST(found.at(key).item() == ++value, key);
}

BOOST_AUTO_TEST_CASE(a_model_loads_from_a_gpu_a_whole_module_or_shards) {
  const auto loads = [](const std::filesystem::path& path, const nn::LoadOptions& options = {}) {
    const nn::Linear layer(4, 3, {.bias = false});
    nn::load(nn::Sequential{layer}, path, options);
    return same(layer.weight, saved_table());
  };
  BOOST_TEST(loads(torch_file("gpu.pt")));
  BOOST_TEST(loads(torch_file("module.pt")));
  BOOST_TEST(loads(torch_file("complex.pt"), {.allow_unexpected = true}));
  CHECK_ERROR(io::load(torch_file("complex.pt")), "waves", "ComplexFloatStorage");
  write("pytorch_model-00001-of-00001.bin", read(torch_file("gpu.pt")));
  write("pytorch_model.bin.index.json",
        R"({"weight_map": {"0.weight": "pytorch_model-00001-of-00001.bin"}})");
  BOOST_TEST(loads(folder));
}

BOOST_AUTO_TEST_CASE(a_cut_or_altered_file_is_refused) {
  for (const char* name : {"zip2.pt", "plain2.pt"}) {
    const std::string bytes = read(torch_file(name));
    for (std::size_t length = 600; length < bytes.size(); length += 97)
      CHECK_ERROR(io::load(write("cut.pt", bytes.substr(0, length))), "cut.pt", "cut short");
  }
  std::string zip = read(torch_file("gpu.pt")), plain = read(torch_file("plain2.pt"));
  ++zip[zip.find("\0\0\x30\x41"s)];  // The number 11.
  CHECK_ERROR(io::load(write("altered.pt", zip)), "0.weight", "damaged");
  ++plain[plain.find("K\3K\4\x86") + 1];
  CHECK_ERROR(io::load(write("altered.pt", plain)), "model.weight", "[4, 4]", "storage of 12");
}

BOOST_AUTO_TEST_CASE(a_hostile_pickle_is_refused_quickly) {
  const auto load = [&](const std::string& opcodes) {
    return io::load(write("a.pt", around_pickle(opcodes)));
  };
  BOOST_TEST(load("}").tensors.empty());
  CHECK_ERROR(load(")" + repeated("\x85", 100'000)), "nested more than 100");
  CHECK_ERROR(load(")" + repeated("2\x86", 90)), "too many times");
  CHECK_ERROR(load("R"), "lacks its operand");
  CHECK_ERROR(load("h\x07"), "has not made");
  CHECK_ERROR(load("X\xff\xff\xff\x7f"), "cut short");
}

BOOST_AUTO_TEST_SUITE_END()
