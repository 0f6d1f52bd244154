#include "http_server.hpp"

#include <arpa/inet.h>
#include <httplib.h>
#include <poll.h>
#include <perfhook/error.hpp>
#include <perfhook/text.hpp>

#include <chrono>
#include <thread>

#include "base/text.hpp"
#include "frame/quantity.hpp"
#include "sys/fd.hpp"

namespace perfhook::serve {
namespace {

constexpr size_t http_threads = 32;
constexpr size_t largest_request = 16384;
constexpr std::chrono::seconds time_to_ask{5};
constexpr std::chrono::seconds time_to_listen{20};

// httplib's own timeouts start again with each byte, and it takes any number of headers.
class BoundedStream final : public httplib::Stream {
 public:
  BoundedStream(int socket, const std::atomic<bool>& closing)
      : socket_(socket), closing_(&closing) {}

  [[nodiscard]] bool is_readable() const override { return await(POLLIN); }
  [[nodiscard]] bool is_writable() const override { return true; }

  ssize_t read(char* data, size_t size) override {
    if (received_ >= largest_request || !await(POLLIN)) return -1;
    const ssize_t count = recv(socket_, data, std::min(size, largest_request), MSG_DONTWAIT);
    if (count > 0) received_ += static_cast<size_t>(count);
    return count;
  }

  ssize_t write(const char* data, size_t size) override {
    if (!std::exchange(replying_, true)) deadline_ = Clock::now() + time_to_listen;
    for (size_t sent = 0; sent < size;) {
      if (!await(POLLOUT)) return -1;
      const ssize_t count = send(socket_, data + sent, size - sent, MSG_DONTWAIT | MSG_NOSIGNAL);
      if (count < 0 && errno != EAGAIN) return -1;
      if (count > 0) sent += static_cast<size_t>(count);
    }
    return static_cast<ssize_t>(size);
  }

  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  [[nodiscard]] socket_t socket() const override { return socket_; }

 private:
  using Clock = std::chrono::steady_clock;

  [[nodiscard]] bool await(short events) const {
    pollfd waiting{socket_, events, 0};
    while (Clock::now() < deadline_) {
      if (poll(&waiting, 1, 100) > 0) return true;
      if (*closing_) break;
    }
    return false;
  }

  int socket_;
  const std::atomic<bool>* closing_;
  Clock::time_point deadline_ = Clock::now() + time_to_ask;
  size_t received_ = 0;
  bool replying_ = false;
};

// httplib gives a handler no way to its connection, but runs it on the connection's own thread.
thread_local int client_socket = -1;

bool client_has_hung_up() {
  pollfd state{client_socket, POLLRDHUP, 0};
  return poll(&state, 1, 0) > 0;
}

// Brotli at httplib's setting, and overlapping ranges, would let a request cost far more than its
// answer.
void keep_request_cheap(httplib::Request& request) {
  const bool gzip = request.get_header_value("Accept-Encoding").find("gzip") != std::string::npos;
  request.headers.erase("Accept-Encoding");
  if (gzip) request.set_header("Accept-Encoding", "gzip");
  request.ranges.clear();
}

}  // namespace

Address Address::parse(const std::string& text) {
  const size_t colon = text.rfind(':');
  std::string host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  if (host == "localhost") host = "127.0.0.1";
  in6_addr unused{};
  if (colon == std::string::npos ||
      inet_pton(bracketed ? AF_INET6 : AF_INET, host.c_str(), &unused) != 1) {
    throw Error(ErrorKind::invalid_argument, "--listen " + quote(text) + " is not ADDR:PORT",
                "write 127.0.0.1:9743 for this host alone, or 0.0.0.0:9743 or [::]:9743 for all");
  }
  return {host, static_cast<int>(cli::parse_count(text.substr(colon + 1), "the port", {0, 65535}))};
}

std::string Address::to_string() const {
  return (host.find(':') != std::string::npos ? "[" + host + "]" : host) + ":" +
         std::to_string(port);
}

class HttpServer::Impl final : public httplib::Server {
 public:
  Impl(const Address& wanted, Routes routes) : address(wanted), routes_(std::move(routes)) {
    new_task_queue = [] { return new httplib::ThreadPool(http_threads); };
    set_pre_routing_handler([this](const httplib::Request& request, httplib::Response& response) {
      Reply reply = answer(request);
      response.status = reply.status;
      response.set_header("Content-Type", reply.content_type);
      response.set_header("X-Content-Type-Options", "nosniff");
      response.body = std::move(reply.body);
      return HandlerResponse::Handled;
    });
    bind_or_throw();
    acceptor_ = std::thread{[this] {
      listen_after_bind();
      finished_ = true;
    }};
    // stop() does nothing until then.
    while (!is_running() && !finished_) std::this_thread::yield();
  }

  ~Impl() override {
    closing_ = true;
    stop();
    acceptor_.join();
  }

  Address address;

 private:
  void bind_or_throw() {
    // The default, SO_REUSEPORT, would let two exporters share a port and split its scrapes.
    set_socket_options([](socket_t socket) {
      const int on = 1;
      setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    });
    const int port = address.port == 0                          ? bind_to_any_port(address.host)
                     : bind_to_port(address.host, address.port) ? address.port
                                                                : -1;
    const int errnum = errno;
    if (port < 0) {
      throw Error(errnum == EACCES ? ErrorKind::not_permitted : ErrorKind::failed,
                  "cannot listen on " + address.to_string(),
                  "choose a free port above 1023, on an address of this host", errnum);
    }
    address.port = port;
    // httplib asks for a backlog of 5, which a few scrapers at once overrun.
    ::listen(svr_sock_, SOMAXCONN);
  }

  [[nodiscard]] Reply answer(const httplib::Request& request) const {
    const auto route = routes_.find(request.path);
    if (route == routes_.end()) return {404, "There is no such page; / lists them.\n"};
    if (request.method != "GET" && request.method != "HEAD") return {405, "Use GET.\n"};
    try {
      return route->second({request.params, client_has_hung_up});
    } catch (const std::exception& error) {
      return {500, printable(error.what()) + "\n"};
    }
  }

  bool process_and_close_socket(socket_t socket) override {
    const sys::Fd owner{socket};
    client_socket = socket;
    BoundedStream stream{socket, closing_};
    bool closed = false;
    return process_request(stream, /*close_connection=*/true, closed, keep_request_cheap);
  }

  const Routes routes_;
  std::atomic<bool> closing_ = false;
  std::atomic<bool> finished_ = false;
  std::thread acceptor_;
};

HttpServer::HttpServer(const Address& address, Routes routes)
    : impl_(std::make_unique<Impl>(address, std::move(routes))) {}

HttpServer::~HttpServer() = default;

const Address& HttpServer::address() const noexcept { return impl_->address; }

}  // namespace perfhook::serve
