#pragma once

#include <map>
#include <optional>
#include <vector>

#include "frame/waiting.hpp"

namespace perfhook::serve {

/// Decides which connections a server keeps. Those that wait for their client have a deadline, and
/// give way to newcomers when the room is full. Connections go by their sockets.
class ConnectionRoom {
 public:
  enum class Phase { asking, being_answered, taking_answer, cut_off };

  /// Notes a new connection, or its next phase. One that has been cut off stays so.
  void enter(int socket, Phase phase, cli::Clock::time_point now = cli::Clock::now());
  void leave(int socket);

  /// Says that the process has no descriptor to spare for more than the present connections.
  void shrink();
  [[nodiscard]] bool is_full() const { return seats_.size() >= capacity_; }
  /// The connection that should give way to a newcomer. Empty if the newcomer should wait, because
  /// most are being answered and so will soon leave.
  [[nodiscard]] std::optional<int> least_deserving() const;

  [[nodiscard]] std::vector<int> overdue(cli::Clock::time_point now = cli::Clock::now()) const;
  [[nodiscard]] cli::Clock::time_point next_deadline() const;

 private:
  struct Seat {
    Phase phase = Phase::asking;
    cli::Clock::time_point deadline;
  };

  static constexpr size_t usual_capacity = 128;

  std::map<int, Seat> seats_;
  size_t capacity_ = usual_capacity;
};

}  // namespace perfhook::serve
