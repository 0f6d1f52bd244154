// A command that waits before its exec, so that a peer can attach to it first.
#pragma once

// NOLINTBEGIN(modernize-*, *-avoid-c-arrays): this is also C
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

struct held_command {
  pid_t pid;
  int release;
};

static inline void require(int is_done, const char* step) {
  if (is_done) return;
  perror(step);
  _exit(1);
}

static inline struct held_command hold_command(char** words) {
  int ends[2];
  require(pipe(ends) == 0, "pipe");
  const struct held_command command = {fork(), ends[1]};
  require(command.pid >= 0, "fork");
  if (command.pid > 0) return command;
  char go = 0;
  close(ends[1]);
  if (read(ends[0], &go, 1) == 1) execvp(words[0], words);
  _exit(127);
}

static inline void run_command(struct held_command command) {
  int status = 0;
  require(write(command.release, "", 1) == 1, "release");
  require(waitpid(command.pid, &status, 0) == command.pid && status == 0, "the command");
}
// NOLINTEND(modernize-*, *-avoid-c-arrays)
