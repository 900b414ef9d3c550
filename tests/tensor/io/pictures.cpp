#include "public_names.hpp"
#include "support.hpp"

namespace {

std::filesystem::path picture(const std::string& name) {
  return source_folder / "tests/data/images" / name;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(pictures, Fixture)

BOOST_AUTO_TEST_CASE(each_kind_of_file_reads_as_in_pillow) {
  const io::TensorMap expected = io::load_npz(picture("pillow.npz"));
  BOOST_TEST(expected.size() == 18);
  for (const auto& [name, pixels] : expected) {
    // Decoders of JPEG may round differently.
    BOOST_TEST(allclose(io::load_image(picture(name)), pixels,
                        {.rtol = 0, .atol = name.ends_with("jpg") ? 1.5 / 255 : 1e-7}),
               name);
  }
}

BOOST_AUTO_TEST_CASE(channels_are_added_dropped_or_mixed) {
  const auto load = [](const char* name, Size channels) {
    return io::load_image(picture(name), {channels});
  };
  BOOST_TEST(same(load("RGBA.png", 3), load("RGB.png", 3)));
  BOOST_TEST(same(load("L.png", 4), cat({tile(load("L.png", 1), {3, 1, 1}), ones({1, 5, 7})})));
  BOOST_TEST(allclose(load("RGBA.png", 2), load("LA.png", 2), {.rtol = 0, .atol = 0.51 / 255}));
}

BOOST_AUTO_TEST_CASE(a_saved_picture_comes_back) {
  for (const Size channels : {1, 2, 3, 4}) {
    const Tensor x = 1.2 * rand({channels, 9, 6}) - 0.1;
    io::save_image(folder / "a.PNG", x);
    BOOST_TEST(close(io::load_image(folder / "a.PNG"), round(255 * clamp(x, 0, 1)) / 255));
  }
  const Tensor ramp = outer(linspace(0, 1, 20), linspace(0, 1, 30));
  io::save_image(folder / "a.jpg", ramp);
  BOOST_TEST(allclose(io::load_image(folder / "a.jpg")[0], ramp, {.rtol = 0, .atol = 0.02}));
}

BOOST_AUTO_TEST_CASE(a_jpegs_segments_may_come_in_any_order_and_hold_anything) {
  using namespace std::string_literals;
  io::save_image(folder / "a.jpg", rand({3, 40, 30}));
  const std::string plain = read(folder / "a.jpg"), comment = "\xFF\xFE\0\4\xFF\xD9"s;
  const std::string turned =
      "\xFF\xE1\0\x22"s + "Exif\0\0MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0\6\0\0\0\0\0\0"s;
  const std::string whole = plain.substr(0, 2) + comment + "stray" + turned + plain.substr(2);
  BOOST_TEST(same(io::load_image(write("b.jpg", whole)),
                  flip(transpose(io::load_image(folder / "a.jpg"), 1, 2), 2)));
  CHECK_ERROR(io::load_image(write("b.jpg", whole.substr(0, whole.size() - 200))), "cut short");
}

BOOST_AUTO_TEST_CASE(what_is_no_whole_picture_is_refused) {
  for (const char* name : {"a.png", "a.jpg"}) {
    io::save_image(folder / name, rand({3, 40, 40}));
    const std::string bytes = read(folder / name);
    CHECK_ERROR(io::load_image(write(name, bytes.substr(0, bytes.size() / 2))), name, "cut short");
  }
  CHECK_ERROR(io::load_image(write("a.png", "GIF89a")), "neither a PNG nor a JPEG");
  CHECK_ERROR(io::save_image(folder / "a.png", rand({8, 8, 3})), "[8, 8, 3]",
              "[channels, height, width]");
  CHECK_ERROR(io::save_image(folder / "a.png", full({2, 2}, not_a_number)), "NaN");
  CHECK_ERROR(io::save_image(folder / "a.jpg", rand({4, 2, 2})), "alpha");
  CHECK_ERROR(io::save_image(folder / "a.bmp", rand({2, 2})), ".png");
  BOOST_TEST(read(folder / "a.png") == "GIF89a");
}

BOOST_AUTO_TEST_SUITE_END()
