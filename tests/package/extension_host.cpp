// Loads the first module that its arguments name, and calls it from an older thread and from a
// newer one. Each further module is loaded after the one before has had its error looked up.

#include <future>
#include <iostream>

#include <dlfcn.h>

namespace {

template <class Function>
Function load(const char* path, const char* name) {
  void* const module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (module == nullptr) {
    std::cerr << dlerror() << '\n';
    std::_Exit(1);
  }
  return reinterpret_cast<Function>(dlsym(module, name));
}

}  // namespace

int main(int count, char** arguments) {
  using Function = double (*)(double);
  std::promise<Function> loaded;
  auto older = std::async(std::launch::async, [&] { return loaded.get_future().get()(2); });
  // As PyTorch does. A thread-local variable that has been used can no longer move to static TLS.
  std::once_flag once;
  std::call_once(once, [] {});
  const auto slope_of_cube = load<Function>(arguments[1], "slope_of_cube");
  loaded.set_value(slope_of_cube);
  for (int k = 2; k < count; ++k) {
    if (!load<bool (*)()>(arguments[k], "is_blamed")()) return 1;
  }
  auto newer = std::async(std::launch::async, slope_of_cube, 3);
  return slope_of_cube(1) == 3 && older.get() == 12 && newer.get() == 27 ? 0 : 1;
}
