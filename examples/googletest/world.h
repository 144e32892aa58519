// The ranks of a job, joined through whichever bootstrap the launcher offers.
#pragma once

#include <mpi.h>
#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

struct World {
  int rank = 0;
  int size = 1;
  virtual ~World() = default;
  virtual std::vector<int> AllGather(int value) = 0;
};

inline std::string Variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  if (!value) throw std::runtime_error(name + " is not set: start this with `collective-ci run`");
  return value;
}

struct MpiWorld : World {
  MpiWorld() {
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
  }
  ~MpiWorld() override { MPI_Finalize(); }

  std::vector<int> AllGather(int value) override {
    std::vector<int> values(size);
    MPI_Allgather(&value, 1, MPI_INT, values.data(), 1, MPI_INT, MPI_COMM_WORLD);
    return values;
  }
};

// Rank 0 listens on MASTER_ADDR, and everything passes through it.
struct TcpWorld : World {
  TcpWorld() {
    rank = std::stoi(Variable("RANK"));
    size = std::stoi(Variable("WORLD_SIZE"));
    addrinfo hints{}, *master;
    hints.ai_socktype = SOCK_STREAM;
    Require(getaddrinfo(Variable("MASTER_ADDR").c_str(), Variable("MASTER_PORT").c_str(), &hints, &master) == 0);
    rank == 0 ? Accept(*master) : Connect(*master);
    freeaddrinfo(master);
  }
  ~TcpWorld() override {
    for (int peer : peers) close(peer);
  }

  std::vector<int> AllGather(int value) override {
    std::vector<int> values(size, value);
    if (rank != 0) {
      Send(peers[0], {rank, value});
      return Receive(peers[0], size);
    }
    for (int peer : peers) {
      std::vector<int> entry = Receive(peer, 2);
      values.at(entry[0]) = entry[1];
    }
    for (int peer : peers) Send(peer, values);
    return values;
  }

 private:
  std::vector<int> peers;

  static void Require(bool ok) {
    if (!ok) throw std::runtime_error("Connection closed by peer, or never made");
  }

  void Accept(const addrinfo& master) {
    int server = socket(master.ai_family, SOCK_STREAM, 0);
    Require(bind(server, master.ai_addr, master.ai_addrlen) == 0 && listen(server, size) == 0);
    for (int other = 1; other < size; ++other) peers.push_back(accept(server, nullptr, nullptr));
    close(server);
  }

  void Connect(const addrinfo& master) {
    for (int tries = 0; tries < 3000; ++tries, usleep(20'000)) {
      int peer = socket(master.ai_family, SOCK_STREAM, 0);
      if (connect(peer, master.ai_addr, master.ai_addrlen) == 0) return peers.push_back(peer);
      close(peer);
    }
    Require(false);
  }

  static void Send(int peer, const std::vector<int>& values) {
    ssize_t bytes = values.size() * sizeof(int);
    Require(send(peer, values.data(), bytes, MSG_NOSIGNAL) == bytes);
  }

  static std::vector<int> Receive(int peer, int count) {
    std::vector<int> values(count);
    ssize_t bytes = count * sizeof(int);
    Require(recv(peer, values.data(), bytes, MSG_WAITALL) == bytes);
    return values;
  }
};

inline std::unique_ptr<World> JoinWorld() {
  if (Variable("COLLECTIVE_CI_BOOTSTRAP") == "mpi") return std::make_unique<MpiWorld>();
  return std::make_unique<TcpWorld>();
}
