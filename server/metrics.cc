// Debian's prometheus-cpp would install and start a web server, so the text format is written here.

#include "server/metrics.h"

#include <microhttpd.h>

#include <algorithm>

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

// Bounds each connection's memory and idle time, and ends them all at once.
struct Metrics::Endpoint {
  static MHD_Result Answer(void* metrics, MHD_Connection* connection, const char* path, const char*,
                           const char*, const char*, size_t*, void**) {
    const bool is_known = path == std::string_view("/metrics");
    std::string text = is_known ? static_cast<const Metrics*>(metrics)->Exposition() : "";
    const std::unique_ptr<MHD_Response, decltype(&MHD_destroy_response)> response(
        MHD_create_response_from_buffer(text.size(), text.data(), MHD_RESPMEM_MUST_COPY),
        MHD_destroy_response);
    MHD_add_response_header(response.get(), "Content-Type", "text/plain; version=0.0.4");
    return MHD_queue_response(connection, is_known ? MHD_HTTP_OK : MHD_HTTP_NOT_FOUND,
                              response.get());
  }

  std::unique_ptr<MHD_Daemon, decltype(&MHD_stop_daemon)> daemon{nullptr, MHD_stop_daemon};
};

Metrics::Metrics(fs::path store, MemoryBudget& memory)
    : store_(std::move(store)), memory_(memory) {}

Metrics::~Metrics() = default;

absl::StatusOr<std::string> Metrics::Serve(const std::string& address) {
  WS_ASSIGN_OR_RETURN(const Candidates found, Resolve(address));
  WS_RETURN_IF_ERROR(CheckAddressIsFree(address));
  endpoint_ = std::make_unique<Endpoint>();
  endpoint_->daemon.reset(MHD_start_daemon(
      MHD_USE_AUTO_INTERNAL_THREAD | (found->ai_family == AF_INET6 ? MHD_USE_DUAL_STACK : 0), 0,
      nullptr, nullptr, Endpoint::Answer, this, MHD_OPTION_SOCK_ADDR, found->ai_addr,
      MHD_OPTION_CONNECTION_LIMIT, 64U, MHD_OPTION_CONNECTION_TIMEOUT, 10U, MHD_OPTION_END));
  if (!endpoint_->daemon) return FailedPrecondition("cannot listen on {}", Quoted(address));
  return WithPort(address,
                  MHD_get_daemon_info(endpoint_->daemon.get(), MHD_DAEMON_INFO_BIND_PORT)->port);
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
