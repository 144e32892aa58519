cmake_minimum_required(VERSION 3.20)
project(collectives CXX)

set(CMAKE_CXX_STANDARD 17)
set(MPI_CXX_SKIP_MPICXX ON)
find_package(GTest REQUIRED)
find_package(MPI REQUIRED)

add_executable(collectives_test collectives_test.cpp)
target_link_libraries(collectives_test GTest::gtest_main MPI::MPI_CXX)
