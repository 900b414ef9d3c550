#include "public_names.hpp"

#include <fstream>
#include <regex>

namespace {

std::set<std::string> declared_in(const std::string& folder, const std::regex& declaration) {
  std::set<std::string> names;
  for (const auto& file : std::filesystem::recursive_directory_iterator(source_folder / folder)) {
    if (file.path().parent_path().filename() == "detail") continue;
    std::ifstream header(file.path());
    std::smatch match;
    bool is_detail = false;
    for (std::string line; file.path().extension() == ".hpp" && std::getline(header, line);) {
      is_detail =
          line.ends_with("detail {") || (is_detail && !line.starts_with("}  //") && line != "}");
      if (!is_detail && std::regex_search(line, match, declaration)) names.insert(match[1]);
    }
  }
  return names;
}

}  // namespace

std::set<std::string> public_ops() {
  return declared_in(
      "autograd/ops",
      std::regex(R"(^(?!void|using|inline|struct|class|namespace)[A-Za-z][\w:<>, ]* (\w+)\()"));
}

std::set<std::string> public_layers() {
  auto names = declared_in("nn", std::regex(R"(^(?:struct|class|using) (\w+) [{:=])"));
  const std::regex other_type(
      R"(\w+(Options|Masks|Weights|State|Output|Report)|Layer(Config|Builder)?|BatchNorm|)"
      "Recurrent|Lengths|Buffer|Mode|Visitor|ModuleRef|NamedParameter|KVCache|SkipInitializers|"
      "Parametrized");
  std::erase_if(names, [&](const std::string& name) { return std::regex_match(name, other_type); });
  return names;
}

std::set<std::string> public_distributions() {
  return declared_in("distributions",
                     std::regex(R"(^(?:struct|class) (?!Reparameterized|Draw)(\w+) [{:])"));
}

std::set<std::string> public_optimizers() {
  return declared_in("optim", std::regex(R"(^class (\w+)(?: final)? : public \w+<\1Options)"));
}

std::set<std::string> public_file_functions() {
  return declared_in("tensor/io", std::regex(R"(^\w+ ((?:load|save)\w*)\()"));
}
