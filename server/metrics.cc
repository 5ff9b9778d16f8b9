// Debian's prometheus-cpp would install and start a web server, so the text format is written here.

#include "server/metrics.h"

#include <httplib.h>

#include <thread>

#include "server/process_memory.h"
#include "server/rpc/listen_address.h"
#include "tensor/errors.h"

namespace warmstore {
namespace {

namespace fs = std::filesystem;

uint64_t BytesIn(const fs::path& folder) {
  uint64_t total = 0;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error)) {
    const uint64_t size = entry->file_size(error);  // A folder has none, and a file may have gone.
    total += error ? 0 : size;
  }
  return total;
}

std::string Heading(std::string_view name, const char* type, const char* help) {
  return fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type);
}

std::string Gauge(std::string_view name, const char* help, uint64_t value) {
  return Heading(name, "gauge", help) + fmt::format("{} {}\n", name, value);
}

std::string Latencies(const std::string& method, const MethodMetrics& metrics) {
  std::string text;
  uint64_t count = 0;
  for (size_t i = 0; i < metrics.ends_by_latency.size(); ++i) {
    const std::string bound = i < MethodMetrics::kLatencyBounds.size()
                                  ? fmt::format("{}", MethodMetrics::kLatencyBounds[i])
                                  : "+Inf";
    text += fmt::format("warmstore_call_seconds_bucket{{method=\"{}\",le=\"{}\"}} {}\n", method,
                        bound, count += metrics.ends_by_latency[i]);
  }
  return text + fmt::format(
                    "warmstore_call_seconds_sum{{method=\"{0}\"}} "
                    "{1}\nwarmstore_call_seconds_count{{method=\"{0}\"}} {2}\n",
                    method, metrics.seconds.load(), count);
}

}  // namespace

void MethodMetrics::CountEnd(absl::StatusCode code, std::chrono::duration<double> taken) {
  ++ends_by_code[static_cast<size_t>(code) % ends_by_code.size()];
  ++ends_by_latency[std::ranges::lower_bound(kLatencyBounds, taken.count()) -
                    kLatencyBounds.begin()];
  seconds += taken.count();
}

struct Metrics::Endpoint {
  httplib::Server server;
  std::jthread thread;
};

Metrics::Metrics(fs::path store, MemoryBudget& memory)
    : store_(std::move(store)), memory_(memory) {}

Metrics::~Metrics() {
  if (endpoint_) endpoint_->server.stop();
}

absl::StatusOr<std::string> Metrics::Serve(const std::string& address) {
  WS_ASSIGN_OR_RETURN(const auto place, HostAndPort::Parse(address));
  WS_RETURN_IF_ERROR(CheckAddressIsFree(address));
  httplib::Server& server = (endpoint_ = std::make_unique<Endpoint>())->server;
  server.new_task_queue = [] { return new httplib::ThreadPool(2); };
  server.set_keep_alive_max_count(1);
  server.set_payload_max_length(0);
  server.Get("/metrics", [this](const httplib::Request&, httplib::Response& response) {
    response.set_content(Exposition(), "text/plain; version=0.0.4");
  });
  const int port = place.port == 0 ? server.bind_to_any_port(place.host) : place.port;
  if (port < 0 || (place.port != 0 && !server.bind_to_port(place.host, port))) {
    return FailedPrecondition("cannot listen on {}", Quoted(address));
  }
  endpoint_->thread = std::jthread([&server] { server.listen_after_bind(); });
  while (!server.is_running()) std::this_thread::yield();  // Until then, it would miss a stop.
  return WithPort(address, port);
}

std::string Metrics::Exposition() const {
  std::string text;
  const auto add = [&](std::string_view name, const char* type, const char* help, auto field) {
    text += Heading(name, type, help);
    for (const auto& [method, metrics] : methods_)
      text += fmt::format("{}{{method=\"{}\"}} {}\n", name, method, (metrics.*field).load());
  };
  add("warmstore_running_calls", "gauge", "Calls under way.", &MethodMetrics::running);
  add("warmstore_received_bytes_total", "counter", "Bytes of requests.",
      &MethodMetrics::bytes_received);
  add("warmstore_sent_bytes_total", "counter", "Bytes of responses.", &MethodMetrics::bytes_sent);
  add("warmstore_working_seconds_total", "counter",
      "Time in calls, less that spent waiting for clients.", &MethodMetrics::working_seconds);

  text += Heading("warmstore_calls_total", "counter", "Calls that have ended.");
  for (const auto& [method, metrics] : methods_) {
    for (size_t code = 0; code < metrics.ends_by_code.size(); ++code) {
      if (code > 0 && metrics.ends_by_code[code] == 0) continue;
      text += fmt::format("warmstore_calls_total{{method=\"{}\",code=\"{}\"}} {}\n", method,
                          absl::StatusCodeToString(static_cast<absl::StatusCode>(code)),
                          metrics.ends_by_code[code].load());
    }
  }
  text += Heading("warmstore_call_seconds", "histogram", "How long calls took.");
  for (const auto& [method, metrics] : methods_) text += Latencies(method, metrics);

  std::error_code ignored;
  return text +
         Gauge("process_resident_memory_bytes", "The server's resident memory.", ResidentBytes()) +
         Gauge("warmstore_memory_budget_bytes", "The memory that work may hold.", memory_.limit()) +
         Gauge("warmstore_memory_held_bytes", "The memory that it holds.", memory_.used()) +
         Gauge("warmstore_memory_waiters", "Calls and pipelines that wait for memory.",
               memory_.num_waiting()) +
         Gauge("warmstore_store_bytes", "The size of the store's files.", BytesIn(store_)) +
         Gauge("warmstore_disk_free_bytes", "The room left on the store's disk.",
               fs::space(store_, ignored).available);
}

}  // namespace warmstore
