#include <gtest/gtest-spi.h>
#include <gtest/gtest.h>

#include <spool/spool.hpp>

using namespace spool;

TEST(Verdict, PassesOrPrintsItsReport) {
  EXPECT_TRUE(gradcheck(relu, ones({2})));
  EXPECT_NONFATAL_FAILURE(EXPECT_TRUE(gradcheck(relu, zeros({2}))), "kink in relu");
}
