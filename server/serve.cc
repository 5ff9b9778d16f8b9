#include "server/serve.h"

#include <fcntl.h>
#include <malloc.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>
#include <unistd.h>

#include <condition_variable>
#include <csignal>
#include <cstdio>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "server/dataset/iteration.h"
#include "server/rpc/grpc_server.h"
#include "wire/rendezvous.h"
#include "wire/token.h"

namespace warmstore {
namespace {

// Blocks the signals that stop the server, here and in every later thread.
sigset_t HoldStopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

void PrepareProcess() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  spdlog::set_default_logger(spdlog::stderr_color_mt("warmstore"));
  spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%e%z %^%l%$ %v");
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  // Otherwise malloc returns each message's memory to the kernel, and faults it
  // in again for the next.
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  mallopt(M_TRIM_THRESHOLD, 16 << 20);
}

// The lock is then held to the end, so that a newcomer waits and starts afresh.
absl::Status StopAfterLastUser(const Rendezvous& rendezvous) {
  WS_ASSIGN_OR_RETURN(LockFile users, rendezvous.OpenUsersLock());
  std::thread([users = std::move(users)]() mutable {
    users.Set(LockFile::Mode::kExclusive).IgnoreError();
    kill(getpid(), SIGTERM);
    while (true) pause();
  }).detach();
  return absl::OkStatus();
}

// Closing the launcher's pipe tells it that the server is ready.
absl::Status RedirectOutputTo(const std::filesystem::path& path) {
  const int log = open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0600);
  if (log < 0) return SystemError("open", path.native());
  dup2(log, STDOUT_FILENO);
  dup2(log, STDERR_FILENO);
  close(log);
  return absl::OkStatus();
}

std::jthread EverySecond(std::function<void(const std::stop_token&)> work) {
  return std::jthread([work = std::move(work)](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any never;
    while (
        !never.wait_for(lock, stop, std::chrono::seconds(1), [&] { return stop.stop_requested(); }))
      work(stop);
  });
}

void Compact(Store& store, const std::stop_token& stop) {
  const absl::Status status = store.Compact(
      [&] { return stop.stop_requested() ? Cancelled("stopping") : absl::OkStatus(); });
  if (!status.ok() && !absl::IsCancelled(status))
    spdlog::warn("cannot compact: {}", MessageOf(status));
}

absl::Status ServeAt(const ServeOptions& options, const std::string& address,
                     const std::string& token) {
  const sigset_t stop_signals = HoldStopSignals();
  // Declared first, so that it is withdrawn only once the store is closed.
  std::optional<LockFile> announcement;
  WS_ASSIGN_OR_RETURN(const DataRoot data_root, DataRoot::At(options.data_root));
  const bool is_throwaway =
      options.is_private &&
      std::filesystem::path(options.store).filename().native().starts_with(kThrowawayPrefix);
  WS_ASSIGN_OR_RETURN(
      const std::unique_ptr<Store> store,
      Store::Open(options.store, is_throwaway ? ThrowawayFileSystem() : LocalFileSystem()));
  Datasets datasets(
      *store, data_root,
      {options.iterator_memory, options.iterator_idle_seconds, options.snapshot_spacing});
  const std::jthread compactor =
      EverySecond([&](const std::stop_token& stop) { Compact(*store, stop); });
  const std::jthread sweeper = EverySecond([&](const std::stop_token&) {
    datasets.groups.Expire();
    datasets.exchanges.Expire();
  });
  ServerState state{*store, datasets};
  WS_ASSIGN_OR_RETURN(const auto server, GrpcServer::Start(state, address, token));

  const Rendezvous rendezvous(options.store);
  WS_ASSIGN_OR_RETURN(
      LockFile announced,
      rendezvous.Announce({server->address(), options.is_private ? token : "", data_root.path()}));
  announcement.emplace(std::move(announced));
  fmt::print("listening on {}\n", server->address());
  std::fflush(stdout);
  if (options.is_private) {
    WS_RETURN_IF_ERROR(RedirectOutputTo(rendezvous.folder() / "log"));
    WS_RETURN_IF_ERROR(StopAfterLastUser(rendezvous));
  }
  int signal = 0;
  sigwait(&stop_signals, &signal);
  spdlog::info("stopping");
  return absl::OkStatus();
}

}  // namespace

absl::Status Serve(const ServeOptions& options) {
  PrepareProcess();
  if (!options.is_private) {
    WS_ASSIGN_OR_RETURN(const std::string token, FindOrCreateToken());
    return ServeAt(options, options.listen, token);
  }
  if (daemon(/*nochdir=*/1, /*noclose=*/1) != 0) return SystemError("detach from", "the launcher");
  // Not in the store or in TMPDIR, whose paths can be too long for a socket.
  std::string folder = "/tmp/warmstore-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) return SystemError("create", folder);
  const absl::Cleanup remove_folder = [&] {
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
  };
  return ServeAt(options, "unix:" + folder + "/socket", RandomToken());
}

}  // namespace warmstore
