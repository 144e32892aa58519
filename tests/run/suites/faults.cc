// The faults of faults.py as a GoogleTest binary. Without MPI, files stand between the ranks.
#include <gtest/gtest.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <string>

#ifdef WITH_MPI
#include <mpi.h>
#endif

static int rank = 0, size = 1;

static void Meet(bool odd = false) {
#ifdef WITH_MPI
  int one = 1, sum = 0;
  if (odd) MPI_Barrier(MPI_COMM_WORLD);
  MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
#else
  const std::string name = testing::UnitTest::GetInstance()->current_test_info()->name();
  const std::string stem = std::string(odd ? "odd." : "met.") + name + ".";
  std::ofstream(stem + std::to_string(rank));
  struct stat found;
  for (int peer = 0; peer < size; ++peer)
    while (stat((stem + std::to_string(peer)).c_str(), &found) != 0) usleep(2000);
#endif
}

static bool Odd() { return rank == (size > 1 ? 1 : 0); }

static void Forever() {
  for (;;) sleep(3600);
}

#define HEALTHY(name) \
  TEST(Sum, name) { Meet(); }

HEALTHY(healthy0)
TEST(Sum, never_arrives) {
  if (Odd()) Forever();
  Meet();
}
HEALTHY(healthy1)
TEST(Sum, mismatch) {
  Meet(Odd());
  if (size == 1) Forever();
}
HEALTHY(healthy2)
TEST(Sum, assertion) {
  ASSERT_FALSE(Odd()) << "rank 1 has the wrong sum";
  Meet();
}
HEALTHY(healthy3)
TEST(Sum, segfault) {
  if (Odd()) raise(SIGSEGV);
  Meet();
}
HEALTHY(healthy4)
TEST(Sum, sigkill) {
  if (Odd()) raise(SIGKILL);
  Meet();
}
HEALTHY(healthy5)
TEST(Sum, escapes) {
  if (Odd()) {
    signal(SIGTERM, SIG_IGN);
    if (fork() == 0 && setsid() && fork() != 0) _exit(0);
    Forever();
  }
  Meet();
}
HEALTHY(healthy6)
TEST(Sum, exits_with_zero) {
  if (Odd()) _exit(0);
  Meet();
}
TEST(Sum, skips) { GTEST_SKIP() << "Need at least 2 CUDA devices"; }
TEST(Sum, DISABLED_never_runs) { FAIL(); }
HEALTHY(last)

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
#ifdef WITH_MPI
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
#else
  if (std::getenv("WORLD_SIZE")) rank = atoi(std::getenv("RANK")), size = atoi(std::getenv("WORLD_SIZE"));
#endif
  const int code = RUN_ALL_TESTS();
#ifdef WITH_MPI
  MPI_Finalize();
#endif
  return code;
}
