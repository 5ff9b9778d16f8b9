#include "client/transport/referred_read.h"

#include <fcntl.h>

#include <algorithm>
#include <atomic>
#include <mutex>

#include "io/local_file.h"
#include "tensor/parallel.h"

namespace warmstore {
namespace {

// Work is counted in bytes to read, and a thread takes about this much at a time.
constexpr uint64_t kShareBytes = uint64_t{2} << 20;
constexpr uint64_t kBytesPerSegment = 8 << 10;

// Some runs of one segment.
struct Piece {
  const Referral::Segment* segment;
  std::span<const Run> runs;
};
using Share = std::vector<Piece>;
using Files = std::vector<std::shared_ptr<const File>>;

std::vector<Share> CutIntoShares(const Referral& referral) {
  std::vector<Share> shares(1);
  uint64_t work = 0;
  const Run* run = referral.runs.data();
  for (const Referral::Segment& segment : referral.segments) {
    work += kBytesPerSegment;
    uint64_t read_to = 0;
    for (const Run* const end = run + segment.num_runs; run != end;) {
      if (work >= kShareBytes) {
        shares.emplace_back();
        work = 0;
      }
      const Run* const first = run;
      for (; run != end && work < kShareBytes; ++run) {
        work += run->length + std::min(run->source - read_to, segment.block_size);
        read_to = run->source + run->length;
      }
      shares.back().push_back({&segment, {first, run}});
    }
  }
  return shares;
}

absl::StatusOr<Files> OpenAll(std::span<const FileIdentity> identities) {
  Files files;
  for (const FileIdentity& identity : identities) {
    WS_ASSIGN_OR_RETURN(files.emplace_back(),
                        LocalFile::Open(identity.path, O_RDONLY | O_NONBLOCK | O_NOCTTY));
    const std::optional<FileIdentity> found = files.back()->Identify();
    if (!found || found->device != identity.device) return NotFound("it is on another mount");
    if (found != identity) return absl::AbortedError("it has been compacted");
  }
  return files;
}

absl::Status Read(const Piece& piece, const Files& files, const Reply& reply) {
  const Referral::Segment& segment = *piece.segment;
  WS_ASSIGN_OR_RETURN(ResultSink sink, reply.SinkFor(segment.target));
  SegmentReader reader(
      {files[segment.file], {}, segment.position, segment.size, segment.block_size});
  for (const Run& run : piece.runs) WS_RETURN_IF_ERROR(reader.Copy(run, sink));
  return reader.Flush(sink);
}

}  // namespace

absl::Status ReadReferred(const Referral& referral, const Reply& reply) {
  WS_ASSIGN_OR_RETURN(const Files files, OpenAll(referral.files));
  const std::vector<Share> shares = CutIntoShares(referral);
  std::atomic<size_t> next = 0;
  std::mutex mutex;
  absl::Status outcome;
  // Shares are taken in turn, because a core may be busy with the server.
  ParallelFor(shares.size(), 1, [&](size_t, size_t) {
    const UncachedCopier fence;
    absl::Status status;
    for (size_t i = next++; i < shares.size() && status.ok(); i = next++) {
      for (const Piece& piece : shares[i]) status.Update(Read(piece, files, reply));
    }
    const std::lock_guard lock(mutex);
    outcome.Update(status);
  });
  return outcome;
}

}  // namespace warmstore
