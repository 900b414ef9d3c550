#include <csignal>

#include <sys/resource.h>
#include <zlib.h>

#include <spool/tensor/detail/denormals.hpp>

#include "support.hpp"

using namespace std::string_literals;

namespace {

std::string npy(const std::string& header, const std::string& data) {
  return "\x93NUMPY\1\0"s + static_cast<char>(header.size()) + '\0' + header + data;
}

std::string npy(const std::string& dtype, const std::string& shape, const std::string& data) {
  return npy("{'descr': '" + dtype + "', 'fortran_order': False, 'shape': " + shape + "}", data);
}

std::string safetensors(const std::string& header, const std::string& data) {
  return static_cast<char>(header.size()) + std::string(7, '\0') + header + data;
}

io::TensorMap sample_tensors() {
  return {{"a/größe \"x\"\n", transpose(randn({2, 3}))},
          {"scalar", randn({}, DType::f64)},
          {"ids", arange(-2, 3)},
          {"mask", rand({3}) > 0.5},
          {"none", zeros({0, 2})}};
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(files, Fixture)

BOOST_AUTO_TEST_CASE(every_format_gives_back_what_was_saved) {
  const io::TensorMap tensors = sample_tensors();
  io::save_npz(folder / "z", tensors);
  io::save_safetensors(folder / "s", tensors, {{"note", "\"quoted\""}});
  for (const auto& [name, x] : tensors) {
    io::save_npy(folder / "n", x);
    for (const Tensor& back : {io::load_npy(folder / "n"), io::load_npz(folder / "z").at(name),
                               io::load(folder / "s").tensors.at(name)}) {
      BOOST_TEST(same(back, x));
      BOOST_TEST(back.dtype() == x.dtype());
    }
  }
  BOOST_TEST(io::load(folder / "s").metadata.at("note") == "\"quoted\"");
  io::save_npz(folder / "z", {});
  BOOST_TEST(io::load_npz(folder / "z").empty());
}

BOOST_AUTO_TEST_CASE(foreign_encodings_are_converted) {
  const auto load = [&](const std::string& bytes) {
    return io::load(write("x", bytes)).tensors.begin()->second;
  };
  BOOST_TEST(same(load(npy(">i2", "(2L,)", "\1\2\xff\xfe")), tensor({258, -2})));
  BOOST_TEST(same(load(npy("<f2", "(4,)", "\0\xc1\1\0\0\x7c\1\x7e"s)),
                  tensor({-2.5, 0x1p-24, inf, not_a_number})));
  BOOST_TEST(
      same(load(npy(R"({"shape":(2,3),"fortran_order":True,"descr":"|u1"})", "\1\2\3\4\5\6")),
           tensor({{1, 3, 5}, {2, 4, 6}})));
  BOOST_TEST(same(
      load(safetensors(R"({"w":{"dtype":"BF16","shape":[],"data_offsets":[0,2]}})", "\xc0\x3f")),
      tensor(1.5)));
  CHECK_ERROR(load(npy("<u8", "()", std::string(8, '\xff'))), "does not fit");
}

BOOST_AUTO_TEST_CASE(a_file_cut_anywhere_is_refused_by_name) {
  io::save_npy(folder / "0", randn({3}));
  io::save_npz(folder / "1", {{"x", randn({3})}});
  io::save_safetensors(folder / "2", {{"x", randn({3})}});
  for (const char* name : {"0", "1", "2"}) {
    const std::string whole = read(folder / name);
    for (std::size_t size = 0; size < whole.size(); ++size)
      CHECK_ERROR(io::load(write("cut", whole.substr(0, size))), "/cut: ");
  }
}

BOOST_AUTO_TEST_CASE(bad_files_say_what_is_wrong) {
  const auto load = [&](const std::string& bytes) { return io::load(write("bad", bytes)); };
  CHECK_ERROR(load(npy("<f8", "(100000, 100000, 100)", "")), "cut short");
  CHECK_ERROR(load(npy("<c8", "()", "")), "<c8");
  CHECK_ERROR(load(npy("|u1", "(1,)", "ab")), "goes on past");
  CHECK_ERROR(load("\0\0\0\0\0\0\0\x7f{}"s), "limit");
  CHECK_ERROR(
      load(safetensors(R"({"w":{"dtype":"F32","shape":[2],"data_offsets":[0,4]}})", "abcd")),
      "w: ", "offsets");
  CHECK_ERROR(load(safetensors(R"({"w":{"dtype":"U8","shape":[1],"data_offsets":[1,2]}})", "ab")),
              "starts at byte 1");
  CHECK_ERROR(load("\x80\x02\x8a\x0al\xfc\x9c\x46\xf9 j"), "cut short", "pickle");
  CHECK_ERROR(load("version https://git-lfs.github.com/spec/v1"), "git lfs pull");
  CHECK_ERROR(io::load(folder / "absent"), "absent", "No such file");
  io::save_npz(folder / "z", {{"x", full({64}, 1, DType::boolean)}});
  std::string bytes = read(folder / "z");
  bytes[bytes.find("\1\1\1\1\1\1\1\1")] = 0;
  CHECK_ERROR(load(bytes), "CRC");
}

BOOST_AUTO_TEST_CASE(idx_is_read_gzipped_or_not) {
  const std::string bytes = "\0\0\x08\2\0\0\0\1\0\0\0\3\1\2\xff"s;
  gzFile file = gzopen((folder / "gz").c_str(), "wb");
  gzwrite(file, bytes.data(), bytes.size());
  gzclose(file);
  BOOST_TEST(same(io::load_idx(write("plain", bytes), DType::f32), tensor({{1, 2, 255}})));
  BOOST_TEST(same(io::load_idx(folder / "gz", DType::i64), tensor({{1, 2, 255}})));
  const std::string zipped = read(folder / "gz");
  CHECK_ERROR(io::load_idx(write("cut", zipped.substr(0, zipped.size() - 3)), DType::f32),
              "cut short");
  CHECK_ERROR(io::load_idx(write("huge", "\0\0\x08\1\x7f\0\0\0"s), DType::f32), "cut short");
}

BOOST_AUTO_TEST_CASE(a_failed_save_leaves_the_old_file_whole) {
  io::save_npy(folder / "x", arange(3));
  rlimit outer{};
  getrlimit(RLIMIT_FSIZE, &outer);
  const rlimit full_disk{1000, outer.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &full_disk);
  const std::array verdicts{
      throws([&] { io::save_npy(folder / "x", zeros({9000})); }, {"cannot write"}),
      throws([&] { io::save_npz(folder / "x", {{"w", zeros({9000})}}); }, {"cannot write"}),
      throws([&] { io::save_safetensors(folder / "x", {{"w", zeros({9000})}}); },
             {"cannot write"})};
  setrlimit(RLIMIT_FSIZE, &outer);
  for (const Verdict& verdict : verdicts) BOOST_TEST(verdict);
  BOOST_TEST(same(io::load_npy(folder / "x"), arange(3)));
  BOOST_TEST(std::distance(std::filesystem::directory_iterator(folder), {}) == 1);
}

BOOST_AUTO_TEST_CASE(saving_through_a_link_keeps_the_link) {
  std::filesystem::create_symlink("real.npy", folder / "link.npy");
  for (const double value : {1, 2}) {
    io::save_npy(folder / "link.npy", tensor(value));
    BOOST_TEST(std::filesystem::is_symlink(folder / "link.npy"));
    BOOST_TEST(io::load_npy(folder / "real.npy").item() == value);
  }
  std::filesystem::create_symlink("loop.npy", folder / "loop.npy");
  CHECK_ERROR(io::save_npy(folder / "loop.npy", tensor(1)), "loop.npy");
}

BOOST_AUTO_TEST_CASE(a_read_only_file_is_not_replaced) {
  const auto path = write("kept.npy", "precious");
  std::filesystem::permissions(path, std::filesystem::perms::owner_read);
  CHECK_ERROR(io::save_npy(path, ones({1})), "read-only");
  CHECK_ERROR(io::save_npz(path, {{"x", ones({1})}}), "read-only");
  CHECK_ERROR(io::save_safetensors(path, {{"x", ones({1})}}), "read-only");
  BOOST_TEST(read(path) == "precious");
}

BOOST_AUTO_TEST_CASE(a_header_may_start_with_a_space_and_a_tiny_half_needs_no_denormals) {
  const std::string header = R"( {"x":{"dtype":"F16","shape":[1],"data_offsets":[0,2]}})";
  const auto path = write(
      "spaced", static_cast<char>(header.size()) + std::string(7, '\0') + header + '\x01' + '\0');
  const detail::FlushDenormals as_under_fast_math;
  BOOST_TEST(io::load(path).tensors.at("x").item() == 0x1p-24);
}

BOOST_AUTO_TEST_SUITE_END()
