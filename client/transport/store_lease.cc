#include "client/transport/store_lease.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <array>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "tensor/errors.h"

namespace warmstore {
namespace {

// Returns what the server printed before it became ready, or gave up.
absl::StatusOr<std::string> Launch(const std::string& program, const std::filesystem::path& store,
                                   const std::string& data_root) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return SystemError("make a pipe for", program);
  const absl::Cleanup close_pipe = [&] { close(ends[0]); };
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  const std::array<const char*, 8> arguments = {program.c_str(), "serve",       "--store",
                                                store.c_str(),   "--data-root", data_root.c_str(),
                                                "--private",     nullptr};
  pid_t child = 0;
  errno = posix_spawnp(&child, program.c_str(), &actions, nullptr,
                       const_cast<char* const*>(arguments.data()), environ);
  const absl::Status spawned = errno == 0 ? absl::OkStatus() : SystemError("run", program);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  WS_RETURN_IF_ERROR(spawned);

  std::string output;
  std::array<char, 1024> chunk{};
  ssize_t size = 0;
  while ((size = TEMP_FAILURE_RETRY(read(ends[0], chunk.data(), chunk.size()))) > 0) {
    output.append(chunk.data(), size);
  }
  // The server has detached, so this is only its short-lived parent.
  TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  return output;
}

absl::StatusOr<Announcement> FindOrLaunch(const Rendezvous& rendezvous,
                                          const std::filesystem::path& store,
                                          const std::string& program,
                                          const std::string& data_root) {
  WS_ASSIGN_OR_RETURN(LockFile launching, rendezvous.OpenLaunchLock());
  WS_RETURN_IF_ERROR(launching.Set(LockFile::Mode::kExclusive));
  WS_ASSIGN_OR_RETURN(std::optional<Announcement> server, rendezvous.FindServer());
  if (server && !data_root.empty() && data_root != server->data_root) {
    return FailedPrecondition(
        "the store's server is running with {}, not {}",
        server->data_root.empty() ? "no data root" : "the data root " + Quoted(server->data_root),
        Quoted(data_root));
  }
  if (server) return *server;
  WS_ASSIGN_OR_RETURN(const std::string output, Launch(program, store, data_root));
  WS_ASSIGN_OR_RETURN(server, rendezvous.FindServer());
  if (server) return *server;
  const std::string reason(absl::StripPrefix(absl::StripAsciiWhitespace(output), "warmstore: "));
  return FailedPrecondition("{}", reason.empty() ? "the private server did not start" : reason);
}

}  // namespace

absl::StatusOr<std::unique_ptr<StoreLease>> StoreLease::Acquire(
    const std::filesystem::path& store, const std::string& program,
    const std::filesystem::path& data_root) {
  if (store.empty()) return InvalidArgument("the store's path is empty");
  std::error_code ignored;  // What follows reports it.
  const std::filesystem::path root =
      std::filesystem::weakly_canonical(std::filesystem::absolute(store, ignored), ignored);
  std::filesystem::create_directories(root.parent_path(), ignored);
  if (mkdir(root.c_str(), 0700) != 0 && errno != EEXIST)
    return SystemError("create", store.native());

  const Rendezvous rendezvous(root);
  const bool is_first_use = !std::filesystem::exists(rendezvous.folder(), ignored);
  WS_ASSIGN_OR_RETURN(LockFile users, rendezvous.OpenUsersLock());
  WS_RETURN_IF_ERROR(users.Set(LockFile::Mode::kShared));
  absl::StatusOr<Announcement> server =
      FindOrLaunch(rendezvous, root, program,
                   data_root.empty() ? data_root
                                     : std::filesystem::weakly_canonical(
                                           std::filesystem::absolute(data_root, ignored), ignored));
  if (server.ok()) {
    return std::unique_ptr<StoreLease>(
        new StoreLease(rendezvous, std::move(users), *std::move(server)));
  }
  // Leave no litter in a folder that turned out not to be a store.
  if (is_first_use && !std::filesystem::exists(root / "LOCK", ignored)) {
    std::filesystem::remove_all(rendezvous.folder(), ignored);
  }
  return server.status();
}

StoreLease::~StoreLease() {
  // A forked child shares the lock, and must not release it for its parent.
  if (getpid() != holder_ || !users_.Set(LockFile::Mode::kUnlocked).ok()) return;
  while (!server_.private_token.empty() && users_.HeldByOthers() != LockFile::Mode::kShared) {
    const auto running = rendezvous_.FindServer();
    if (!running.ok() || !*running || (*running)->address != server_.address) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace warmstore
