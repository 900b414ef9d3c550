// Loads the module that its argument names, and calls it from an older thread and from a newer one.

#include <future>
#include <iostream>

#include <dlfcn.h>

int main(int /*count*/, char** arguments) {
  using Function = double (*)(double);
  std::promise<Function> loaded;
  auto older = std::async(std::launch::async, [&] { return loaded.get_future().get()(2); });
  void* const module = dlopen(arguments[1], RTLD_NOW | RTLD_LOCAL);
  if (module == nullptr) {
    std::cerr << dlerror() << '\n';
    std::_Exit(1);
  }
  const auto slope_of_cube = reinterpret_cast<Function>(dlsym(module, "slope_of_cube"));
  loaded.set_value(slope_of_cube);
  auto newer = std::async(std::launch::async, slope_of_cube, 3);
  return slope_of_cube(1) == 3 && older.get() == 12 && newer.get() == 27 ? 0 : 1;
}
