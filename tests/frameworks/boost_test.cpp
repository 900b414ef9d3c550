// Fails on purpose: CTest looks for the report in its output.
#define BOOST_TEST_MODULE verdict
#include <boost/test/unit_test.hpp>

#include <spool/spool.hpp>

BOOST_AUTO_TEST_CASE(prints_its_report) {
  BOOST_TEST(spool::gradcheck(spool::relu, spool::zeros({2})));
}
