// Two ranks save one version, each with its row of a table and its place in the data, and resume.
// Usage: ranks_example RANK, for 0 and 1 at once, with WARMSTORE_SERVER and WARMSTORE_TOKEN set.

#include <fmt/ranges.h>

#include <array>

#include "absl/strings/numbers.h"
#include "client/cpp/client.h"

namespace {

namespace ws = warmstore;

constexpr int kWorldSize = 2;
// Names this launch of the job. A launcher would make a new one each time.
constexpr const char* kLaunch = "launch-1";

absl::Status Run(int rank) {
  WS_ASSIGN_OR_RETURN(const ws::Client client, ws::Client::Connect());

  const auto dataset = ws::data::Dataset::Range(0, 12).Batch(3);
  ws::v1::IterateRequest share;
  share.mutable_member()->set_group(kLaunch);
  share.mutable_member()->set_rank(rank);
  share.mutable_member()->set_world_size(kWorldSize);
  WS_ASSIGN_OR_RETURN(ws::data::Iterator batches, client.Iterate(dataset, share));
  WS_ASSIGN_OR_RETURN(const auto batch, batches.Next());
  if (!batch) return ws::Internal("the dataset is empty");

  ws::v1::Writer identity;
  identity.set_attempt(kLaunch);
  identity.set_rank(rank);
  identity.set_world_size(kWorldSize);
  WS_ASSIGN_OR_RETURN(ws::Writer writer, client.StartWriter("ranks", identity, {.step = 1}));
  const ws::SliceSource row = ws::SliceOf({{rank, 0}, {1, 3}}, ws::AsBytes(batch->As<int64_t>(0)));
  const std::array tensors = {ws::TensorSource{"seen", ws::DType::kInt64, {kWorldSize, 3}, {row}}};
  WS_RETURN_IF_ERROR(writer.Put(tensors));
  WS_RETURN_IF_ERROR(writer.PutIterator("train", batches.State()));
  WS_ASSIGN_OR_RETURN(const ws::v1::VersionInfo version, writer.Commit());

  share.mutable_member()->set_group("launch-2");
  share.set_resume_ref(ws::RefOf(version));
  share.set_resume_name("train");
  WS_ASSIGN_OR_RETURN(ws::data::Iterator resumed, client.Iterate(dataset, share));
  WS_ASSIGN_OR_RETURN(const auto next, resumed.Next());
  if (next) fmt::print("{} goes on with {}\n", ws::RefOf(version), next->As<int64_t>(0));
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) {
  int rank = 0;
  const absl::Status status = argc == 2 && absl::SimpleAtoi(argv[1], &rank)
                                  ? Run(rank)
                                  : ws::InvalidArgument("usage: ranks_example RANK");
  if (!status.ok()) fmt::print(stderr, "{}\n", ws::MessageOf(status));
  return status.ok() ? 0 : 1;
}
