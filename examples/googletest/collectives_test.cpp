#include <gtest/gtest.h>

#include <numeric>

#include "world.h"

class Collectives : public testing::Test {
 protected:
  static void SetUpTestSuite() { world = JoinWorld(); }
  static void TearDownTestSuite() { world.reset(); }
  static inline std::unique_ptr<World> world;
};

// Without its launcher, MPI starts every process in a world of its own, where anything passes.
TEST_F(Collectives, TheWorldHoldsEveryRank) { EXPECT_EQ(world->size, std::stoi(Variable("WORLD_SIZE"))); }

TEST_F(Collectives, AllGatherKeepsTheOrderOfTheRanks) {
  std::vector<int> expected(world->size);
  std::iota(expected.begin(), expected.end(), 100);
  EXPECT_EQ(world->AllGather(100 + world->rank), expected);
}
