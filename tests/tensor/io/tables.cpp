#include "support.hpp"

namespace {

Tensor doubles(const std::vector<double>& values) { return tensor(values); }

}  // namespace

BOOST_FIXTURE_TEST_SUITE(tables, Fixture)

BOOST_AUTO_TEST_CASE(a_table_as_programs_save_it_is_the_clean_one) {
  const std::vector<std::pair<std::string, io::CsvOptions>> forms{
      {"load,größe\n1,12.5\n2,\n4,-2e3\n", {}},
      {"\xEF\xBB\xBFload,größe,\r\n1,12.5,\r\n2,#N/A,\r\n4,-2.00E+03,\r\n", {}},
      {"\"\",\"load\",\"größe\"\n\"1\",1,12.5\n\"2\",2,NA\n\"3\",4,-2000\n", {}},
      {",load,größe\n0,1.0,12.5\n1,2.0,nan\n2,4.0,-2000.0", {}},
      {"load\tgröße\rTRUE\t+12.5\r\r2\t\r4\t-2000\r", {}},
      {"load , größe\n1 , \"12.5\"\n2 , \n4 , -2000\n\n", {}},
      {"sep=|\nload|größe\n1|12.5\n2|\n4|-2000\n", {}},
      {"load;größe\n1;12,5\n2;\n4;-2000\n", {.decimal = ','}},
      {"load,größe\n1,\"12,5\"\n2,\n4,-2000\n", {.decimal = ','}},
      {"Springs\n\nload,größe\n1,12.5\n2,\n4,-2000\n", {.skip_lines = 2}},
      {"day,load,note,größe\n2024-03-01,1,\"a, \"\"b\"\"\nc\",12.5\n,2,,\nx,4,12kg,-2000\n",
       {.columns = {"load", "größe"}}}};
  for (const auto& [text, options] : forms) {
    BOOST_TEST_INFO_SCOPE(text);
    const io::TensorMap table = io::load_csv(write("a.csv", text), options);
    BOOST_TEST(table.size() == 2);
    BOOST_TEST(same(table.at("load"), doubles({1, 2, 4})));
    BOOST_TEST(same(table.at("größe"), doubles({12.5, not_a_number, -2000})));
  }
}

BOOST_AUTO_TEST_CASE(options_give_integers_or_nameless_columns) {
  const io::TensorMap table = io::load_csv(write("a.csv", "9007199254740993,2.0\n3,4\n"),
                                           {.dtype = DType::i64, .header = false});
  BOOST_TEST(table.at("0").to_vector<Size>()[0] == 9007199254740993);
  BOOST_TEST(same(table.at("1"), tensor({2, 4})));
  BOOST_TEST(
      same(io::load_csv(write("a.csv", "x\n1\n\"\"\n")).at("x"), doubles({1, not_a_number})));
  BOOST_TEST(io::load_csv(write("a.csv", "x,y\n")).at("y").numel() == 0);
}

BOOST_AUTO_TEST_CASE(a_long_table_keeps_every_digit) {
  const Tensor values = exp(20 * randn({100'000}, DType::f64));
  std::ostringstream text;
  text.precision(17);
  text << "x\r\n";
  for (const double value : values.to_vector<double>()) text << value << "\r\n";
  BOOST_TEST(same(io::load_csv(write("a.csv", text.str())).at("x"), values));
}

BOOST_AUTO_TEST_CASE(what_is_unclear_is_an_error_with_its_line) {
  const auto load = [&](const std::string& text, const io::CsvOptions& options = {}) {
    return io::load_csv(write("a.csv", text), options);
  };
  CHECK_ERROR(load("day,mass\n2024-03-01,12kg\n"), "a.csv", "line 2", "\"2024-03-01\"", "\"day\"",
              "columns");
  CHECK_ERROR(load("note,mass\r\n\"a\r\nb\",1\r\nc,12kg\r\n", {.columns = {"mass"}}), "line 4",
              "12kg");
  CHECK_ERROR(load("a;b\n1,5;2\n"), "line 2", ".decimal = ','");
  CHECK_ERROR(load("a;b\n1.234;2\n", {.decimal = ','}), "line 2", "1.234");
  CHECK_ERROR(load("a,b\n1,234,5\n"), "line 2", "more than");
  CHECK_ERROR(load("a,b\n1,2\n3"), "line 3", "1 cells");
  CHECK_ERROR(load("a,b\n1,2\n,\n3,4\n"), "line 4", "empty row");
  CHECK_ERROR(load("a\n1\n\n3\n"), "line 4", "empty row");
  CHECK_ERROR(load("Springs,\nload,length\n1,2\n", {.columns = {"load"}}), "\"Springs\"",
              "skip_lines");
  CHECK_ERROR(load("1.5,2\n3,4\n"), "line 1", "header = false");
  CHECK_ERROR(load("1.5,NA\n3,4\n"), "line 1", "header = false");
  CHECK_ERROR(load("a,b\n1,2\n,\n"), "after its 1 rows", "empty");
  CHECK_ERROR(load(",\n1,2\n", {.header = false}), "line 2", "empty row");
  CHECK_ERROR(load("a,b\n0,5\n", {.decimal = ','}), ".delimiter");
  CHECK_ERROR(load("a,a\n1,2\n"), "two columns");
  CHECK_ERROR(load("a,b\n\"1,2\n"), "never closed");
  CHECK_ERROR(load("a\n1.5\n", {.dtype = DType::i64}), "whole number");
  CHECK_ERROR(load("gr\xF6\xDF\n1\n"), "UTF-8");
  CHECK_ERROR(load("\xFF\xFE"
                   "a"),
              "UTF-16");
  CHECK_ERROR(load(""), "no rows");
}

BOOST_AUTO_TEST_SUITE_END()
