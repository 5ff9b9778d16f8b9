#include "server/serve.h"

#include <fcntl.h>
#include <malloc.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>
#include <unistd.h>

#include <condition_variable>
#include <csignal>
#include <cstdio>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "server/dataset/bucket_root.h"
#include "server/dataset/folder_root.h"
#include "server/dataset/iteration.h"
#include "server/logging.h"
#include "server/process_memory.h"
#include "server/rpc/grpc_server.h"
#include "server/rpc/listen_address.h"
#include "storage/objects/bucket_backend.h"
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
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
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

// Returns false if it was told to stop.
bool Sleep(std::chrono::seconds time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  return !std::condition_variable_any().wait_for(lock, stop, time,
                                                 [&] { return stop.stop_requested(); });
}

std::jthread EverySecond(const char* job, std::function<absl::Status(Store::Proceed)> work) {
  return std::jthread([job, work = std::move(work)](const std::stop_token& stop) {
    while (Sleep(std::chrono::seconds(1), stop)) {
      const absl::Status status =
          work([&] { return stop.stop_requested() ? Cancelled("stopping") : absl::OkStatus(); });
      if (!status.ok() && !stop.stop_requested())
        spdlog::warn("cannot {}: {}", job, MessageOf(status));
    }
  });
}

absl::StatusOr<std::unique_ptr<Store>> OpenStore(const ServeOptions& options,
                                                 size_t most_transfers) {
  // A private server is for its folder, though its launcher's environment may name a bucket.
  if (!options.objects.empty() && !options.is_private) {
    return BucketBackend::OpenStore(
        options.store,
        {options.objects, std::chrono::duration<double>(options.objects_grace_seconds),
         options.objects_cache, most_transfers});
  }
  const bool is_throwaway =
      options.is_private &&
      std::filesystem::path(options.store).filename().native().starts_with(kThrowawayPrefix);
  return Store::Open(options.store, is_throwaway ? ThrowawayFileSystem() : LocalFileSystem());
}

absl::StatusOr<Listening> PublicListening(const ServeOptions& options) {
  WS_ASSIGN_OR_RETURN(const bool is_local, IsLocal(options.listen));
  WS_ASSIGN_OR_RETURN(const Tls tls, options.tls.Read());
  if (tls.cert.empty() && !tls.ca.empty())
    return InvalidArgument("--tls-client-ca needs --tls-cert and --tls-key");
  if (tls.cert.empty() && !is_local && !options.allows_plaintext) {
    return FailedPrecondition(
        "other machines can reach {}, and could read the token and the tensors on their way; give "
        "--tls-cert and --tls-key, or on a network that you trust --allow-plaintext",
        Quoted(options.listen));
  }
  WS_ASSIGN_OR_RETURN(const ServerTokens tokens, FindOrCreateTokens());
  return Listening{.address = options.listen, .tls = tls, .tokens = tokens};
}

absl::Status ServeAt(const ServeOptions& options, const Listening& listening) {
  const sigset_t stop_signals = HoldStopSignals();
  const size_t limit = options.memory_limit > 0 ? options.memory_limit : AvailableBytes() / 2;
  // The rest is for the program itself, the catalog's caches, idle buffers and small calls.
  MemoryBudget memory(
      limit - std::clamp(limit / 4, std::min(limit / 2, size_t{64} << 20), size_t{512} << 20));
  // The smallest limits have no room for idle buffers beside the program.
  LimitIdleBuffers((limit - std::min(limit, size_t{128} << 20)) / 16);
  // Otherwise malloc returns each message's memory to the kernel, and faults it in again for the
  // next.
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  mallopt(M_TRIM_THRESHOLD, static_cast<int>(std::min(limit / 128, size_t{16} << 20)));
  mallopt(M_ARENA_MAX, static_cast<int>(std::clamp<size_t>(limit >> 27, 1, 64)));
  // Declared early, so that it is withdrawn only once the store is closed.
  std::optional<LockFile> announcement;
  const size_t most_transfers = std::clamp<size_t>(limit >> 27, 2, 16);
  const bool reads_a_bucket = Bucket::IsUrl(options.data_root);
  WS_ASSIGN_OR_RETURN(
      FolderRoot folder_root,
      FolderRoot::At(reads_a_bucket ? "" : options.data_root,
                     {TokenFolder(), TokenFolder() / "token", TokenFolder() / "read-token",
                      options.tls.key, Rendezvous(options.store).folder()}));
  WS_ASSIGN_OR_RETURN(const std::unique_ptr<Store> store, OpenStore(options, most_transfers));
  std::unique_ptr<DataRoot> bucket_root;
  if (reads_a_bucket) {
    WS_ASSIGN_OR_RETURN(bucket_root, OpenBucketRoot(options.data_root, store->folder(),
                                                    options.objects_cache, most_transfers));
  }
  DataRoot& data_root = reads_a_bucket ? *bucket_root : folder_root;
  Datasets datasets(
      *store, data_root,
      {std::min(options.iterator_memory, memory.limit()), std::min(limit / 16, size_t{256} << 20),
       limit / 8, options.iterator_idle_seconds, options.snapshot_spacing});
  const std::jthread compactor =
      EverySecond("compact", [&](Store::Proceed proceed) { return store->Compact(proceed); });
  const std::jthread tender =
      EverySecond("collect", [&](Store::Proceed) { return store->backend().Tend(); });
  const std::jthread sweeper = EverySecond("expire", [&](Store::Proceed) {
    datasets.groups.Expire();
    datasets.exchanges.Expire();
    // malloc keeps what each thread has freed.
    if (ResidentBytes() > memory.used() + limit / 8) malloc_trim(0);
    return absl::OkStatus();
  });
  ServerState state{*store, datasets, memory, options.max_calls, options.max_iterators};
  Metrics metrics(options.store, memory);
  WS_ASSIGN_OR_RETURN(auto server, GrpcServer::Start(state, listening, metrics));
  if (!options.metrics_listen.empty() && !options.is_private) {
    WS_ASSIGN_OR_RETURN(const std::string address,
                        Annotate(metrics.Serve(options.metrics_listen), "--metrics-listen"));
    spdlog::info("metrics are at http://{}/metrics", address);
  }

  const Rendezvous rendezvous(options.store);
  WS_ASSIGN_OR_RETURN(
      LockFile announced,
      rendezvous.Announce(
          {listening.plain_address.empty() ? server->address() : listening.plain_address,
           options.is_private ? listening.tokens.full : "", data_root.path()}));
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
  // Calls get their time to finish, but nothing waits long for a bucket that does not answer.
  const std::jthread impatience([&](const std::stop_token& stop) {
    Sleep(std::chrono::seconds(10), stop);
    data_root.Stop();
    if (Bucket* bucket = store->backend().bucket()) bucket->Stop();
  });
  server.reset();
  return absl::OkStatus();
}

}  // namespace

absl::Status Serve(const ServeOptions& options) {
  PrepareProcess();
  StartLogging(options.log_format == "json");
  Listening listening;
  if (options.is_private) {
    if (daemon(/*nochdir=*/1, /*noclose=*/1) != 0)
      return SystemError("detach from", "the launcher");
    listening.tokens.full = RandomToken();
  } else {
    WS_ASSIGN_OR_RETURN(listening, PublicListening(options));
    if (listening.tls.cert.empty()) return ServeAt(options, listening);
  }
  // A socket that only this user can reach, for those who find the server through its store.
  // Not in the store or in TMPDIR, whose paths can be too long for a socket.
  std::string folder = "/tmp/warmstore-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) return SystemError("create", folder);
  const absl::Cleanup remove_folder = [&] {
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
  };
  (options.is_private ? listening.address : listening.plain_address) = "unix:" + folder + "/socket";
  return ServeAt(options, listening);
}

}  // namespace warmstore
