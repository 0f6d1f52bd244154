#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

namespace perfhook::serve {

struct Address {
  std::string host;
  int port = 0;

  /// "127.0.0.1:9743", "[::1]:9743" or "localhost:9743". No other name is looked up.
  static Address parse(const std::string& text);
  [[nodiscard]] std::string to_string() const;
};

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

/// By path. They are called on the server's threads.
using Routes = std::map<std::string, std::function<Reply(const Request&)>>;

/// Answers GET requests, one a connection, until destroyed. It cuts off a client that sends too
/// much or takes too long, so none can hold a thread or memory for long.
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
