#define BOOST_TEST_MODULE spool
#include <iostream>

#include <boost/test/unit_test.hpp>

#include <spool/tensor/build_info.hpp>

/// Several builds of the library run these tests, so each run says which it has loaded.
struct Announcement {
  Announcement() { std::cout << spool::build_info() << '\n'; }
};

BOOST_TEST_GLOBAL_FIXTURE(Announcement);
