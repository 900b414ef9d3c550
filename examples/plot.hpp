#pragma once

#include <fstream>

#include <fmt/format.h>

#include <spool/spool.hpp>

/// Dots on a square from -`reach` to `reach`, as an SVG file.
class Plot {
 public:
  explicit Plot(double reach) : reach_(reach) {}

  /// `points` is `[count, 2]`.
  void add(std::string_view label, std::string_view colour, const spool::Tensor& points) {
    const auto place = (200 + points * spool::tensor({200.0, -200.0}) / reach_).to_vector<float>();
    shapes_ +=
        fmt::format(R"(<g fill="{}"><text x="8" y="{}">{}</text>)", colour, 18 * ++series_, label);
    for (std::size_t i = 0; i < place.size(); i += 2)
      shapes_ +=
          fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="1.5"/>)", place[i], place[i + 1]);
    shapes_ += "</g>\n";
  }

  void save(const std::string& path) const {
    std::ofstream file(path);
    file
        << R"(<svg xmlns="http://www.w3.org/2000/svg" width="400" height="400" font-family="sans-serif">)"
        << R"(<rect width="400" height="400" fill="white"/>)" << shapes_ << "</svg>\n"
        << std::flush;
    if (!file) throw spool::Error("cannot write " + path);
    std::cout << "wrote " << path << '\n';
  }

 private:
  double reach_;
  int series_ = 0;
  std::string shapes_;
};
