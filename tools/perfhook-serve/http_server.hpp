#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "address.hpp"

namespace perfhook::serve {

struct Reply {
  int status = 200;
  std::string body;
  std::string content_type = "text/plain; charset=utf-8";
};

struct Request {
  std::multimap<std::string, std::string> query;
  /// Whether the client has hung up, so that a long answer is no longer worth making.
  std::function<bool()> is_abandoned;
};

/// By path. Each call has a thread of its own.
using Routes = std::map<std::string, std::function<Reply(const Request&)>>;

/// Answers GET requests, one a connection, until destroyed. It keeps a bounded number of
/// connections, and a client that is idle or slow delays no other: see ConnectionRoom.
class HttpServer {
 public:
  /// Listens once this returns.
  HttpServer(const Address& address, Routes routes);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  /// Waits for the routes that are running.
  ~HttpServer();

  /// With the port that was chosen, if 0 was asked for.
  [[nodiscard]] const Address& address() const noexcept;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace perfhook::serve
