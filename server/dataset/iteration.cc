#include "server/dataset/iteration.h"

#include "absl/cleanup/cleanup.h"
#include "pipeline/values/stacking.h"
#include "tensor/random_id.h"

namespace warmstore {
namespace {

using pipeline::Kind;

constexpr size_t kMaxGraphBytes = size_t{256} << 20;
constexpr size_t kBytesForEachOfGraph = 8;
constexpr std::chrono::milliseconds kTimesInterval(100);

absl::StatusOr<uint32_t> CountArrays(const pipeline::Specs& leaves) {
  uint32_t count = 0;
  for (const pipeline::Spec& leaf : leaves) {
    if (leaf.kind == Kind::kDataset)
      return InvalidArgument(
          "its elements hold datasets, which cannot be sent; flat_map them first");
    count += leaf.kind == Kind::kSparse ? 3 : 1 + leaf.ragged_rank;
  }
  return count;
}

absl::Status CheckIsSame(const pipeline::Pipeline& pipeline, const stored::Deal& deal,
                         bool checks_files) {
  if (const auto stage = FindOtherStage(pipeline, deal))
    return InvalidArgument("the state is another pipeline's: {}", *stage);
  if (const auto source = FindOtherSource(pipeline, deal);
      source && checks_files && deal.has_sources()) {
    return FailedPrecondition(
        "the pipeline's data has changed since the state was saved: {}. If files were only copied, "
        "set check_files=False",
        *source);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Iteration::Take(v1::IterateRequest& part, std::span<const Bytes> payload) {
  graph_ += part.pipeline();
  states_ += part.states();
  for (const Bytes piece : payload) constants_->Append(piece);
  part.clear_pipeline();
  part.clear_states();
  part.DiscardUnknownFields();
  request_.MergeFrom(part);
  if (graph_.size() > kMaxGraphBytes || request_.state_sizes_size() > kMaxWorldSize) {
    return InvalidArgument("the pipeline is over the limit of 256 MiB, or has too many states");
  }
  // A compiled op takes far more than its node, and a state is copied as it is read.
  request_memory_.Set(kBytesForEachOfGraph * graph_.size() + 3 * states_.size());
  if (std::max(constants_->size(), states_.size() / 2) <= datasets_.limits.iterator_bytes)
    return absl::OkStatus();
  return ResourceExhausted(
      "the pipeline's tensors or states are over the limit of {} bytes; save tensors and use "
      "from_bundle, or raise the server's --iterator-memory",
      datasets_.limits.iterator_bytes);
}

absl::StatusOr<Origin> Iteration::FindOrigin() {
  const v1::Member& member = request_.member();
  Origin fresh;
  stored::Deal& deal = *fresh.snapshot.head.mutable_deal();
  deal.set_world_size(member.world_size());
  deal.set_split(request_.split());
  deal.set_drop_remainder(request_.drop_remainder());
  deal.set_epoch(request_.epoch());
  const auto go_on = [&](SavedStates saved) -> absl::StatusOr<Origin> {
    const stored::Deal& old = saved.snapshot.head.deal();
    if (deal.epoch() <= old.epoch()) return Resume(std::move(saved), deal, member.rank());
    // A later epoch starts afresh, but its unseeded shuffles follow from the state.
    deal.set_seed(old.seed());
    *deal.mutable_stages() = old.stages();
    return fresh;
  };
  if (!request_.state_sizes().empty()) {
    WS_ASSIGN_OR_RETURN(SavedStates saved,
                        SavedStates::Parse(std::exchange(states_, {}),
                                           {request_.state_sizes().data(),
                                            static_cast<size_t>(request_.state_sizes_size())}));
    return go_on(std::move(saved));
  }
  if (!request_.resume_ref().empty()) {
    WS_ASSIGN_OR_RETURN(const Ref ref, Ref::Parse(request_.resume_ref()));
    if (!ref.step && member.world_size() > 1)
      return InvalidArgument(
          "several ranks need a ref with a step to resume from, so that all get the same version");
    WS_ASSIGN_OR_RETURN(VersionReader version, datasets_.store.Read(request_.resume_ref()));
    WS_ASSIGN_OR_RETURN(SavedStates saved, SavedStates::Read(version, request_.resume_name()));
    return go_on(std::move(saved));
  }
  // Ranks agree on a seed without the server, which may restart between them.
  deal.set_seed(member.group().empty() ? LoadUnaligned<uint64_t>(RandomId().data())
                                       : DeriveKey(member.ordinal(), member.group()));
  return fresh;
}

absl::StatusOr<std::unique_ptr<pipeline::Pipeline>> Iteration::Compile(const stored::Deal& deal) {
  const Bytes constants = AsBytes(*constants_);
  WS_ASSIGN_OR_RETURN(auto compiled, pipeline::Pipeline::Create(
                                         std::exchange(graph_, {}),
                                         {.environment = &datasets_.environment,
                                          .constants = constants,
                                          .constants_owner = std::move(constants_),
                                          .max_buffered_bytes = datasets_.limits.iterator_bytes,
                                          .seed = deal.seed(),
                                          .epoch = deal.epoch(),
                                          .checks_files = !request_.skip_file_check()}));
  if (deal.has_stages())
    WS_RETURN_IF_ERROR(CheckIsSame(*compiled, deal, !request_.skip_file_check()));
  return compiled;
}

absl::Status Iteration::CheckSplit(const pipeline::DatasetType& type) const {
  if (!v1::Split_IsValid(request_.split())) return InvalidArgument("the split is unknown");
  if (request_.drop_remainder() && request_.split() != v1::SPLIT_ELEMENT) {
    return InvalidArgument(
        "drop_remainder is for split=\"element\"; to drop a short batch, give it to batch");
  }
  if (request_.split() != v1::SPLIT_BATCH) return absl::OkStatus();
  std::vector<int64_t> sizes = type.batch_sizes.value_or(std::vector<int64_t>());
  for (const pipeline::Spec& leaf : type.leaves) {
    if (leaf.shape && leaf.shape->empty())
      return InvalidArgument("split=\"batch\" needs batches, but a leaf is {}", leaf.Describe());
    if (leaf.FirstLength() != pipeline::kUnknownLength) sizes = {leaf.FirstLength()};
  }
  for (const int64_t size : sizes) {
    if (size % request_.member().world_size() == 0 || request_.allow_uneven()) continue;
    return InvalidArgument(
        "a batch size of {} does not divide among {} ranks; change it, or set allow_uneven", size,
        request_.member().world_size());
  }
  return absl::OkStatus();
}

absl::Status Iteration::Run(Feed::Proceed proceed) {
  if (!request_.has_member()) request_.mutable_member()->set_world_size(1);
  const v1::Member& member = request_.member();
  WS_RETURN_IF_ERROR(CheckMember(member));
  WS_ASSIGN_OR_RETURN(Origin origin, FindOrigin());
  stored::Deal& deal = *origin.snapshot.head.mutable_deal();
  WS_ASSIGN_OR_RETURN(auto compiled, Compile(deal));
  writer_.head().mutable_description()->ParseFromString(compiled->Describe());
  if (request_.only_describe()) return writer_.Flush();

  leaves_ = compiled->type().leaves;
  WS_ASSIGN_OR_RETURN(const uint32_t num_arrays, CountArrays(leaves_));
  WS_RETURN_IF_ERROR(CheckSplit(compiled->type()));
  Identify(*compiled, deal);
  v1::IteratorStart& start = *writer_.head().mutable_start();
  start.set_deal_id(pipeline::Digest(0, AsBytes(deal.SerializeAsString())));
  start.set_steps(origin.steps);
  start.set_rank(member.rank());
  start.set_num_arrays(num_arrays);
  start.set_epoch(deal.epoch());
  std::string snapshot = EncodeHead(origin.snapshot.head) + origin.snapshot.pipeline_state;

  auto dealer = std::make_unique<Dealer>(std::move(compiled), std::move(origin.snapshot),
                                         datasets_.limits.snapshot_spacing);
  WS_ASSIGN_OR_RETURN(Feed* const feed, use_.Enter(member, *dealer));
  WS_ASSIGN_OR_RETURN(const Feed::Seat seat, feed->Join(member.rank(), origin.steps,
                                                        std::move(dealer), request_.reconnects()));
  const absl::Cleanup leave = [&] { feed->Leave(seat); };
  WS_RETURN_IF_ERROR(feed->AwaitStart(proceed));
  use_.SetWaiting(true);
  WS_RETURN_IF_ERROR(writer_.SendSnapshot(std::exchange(snapshot, {})));
  request_memory_.Set(0);
  WS_RETURN_IF_ERROR(Stream(*feed, seat, proceed));
  while (is_complete() && stream_.Receive()) {
  }
  return absl::OkStatus();
}

absl::Status Iteration::Stream(Feed& feed, Feed::Seat seat, Feed::Proceed proceed) {
  for (std::chrono::steady_clock::time_point times_due;;) {
    use_.SetWaiting(false);
    WS_ASSIGN_OR_RETURN(const Feed::Portion portion,
                        feed.Take(seat, PatienceOf(request_.member()), proceed));
    use_.SetWaiting(true);
    if (const auto now = std::chrono::steady_clock::now(); now >= times_due || portion.is_last) {
      feed.ReportTimes(writer_.head());
      times_due = now + kTimesInterval;
    }
    std::deque<pipeline::Element> parts;
    absl::Status status;
    for (auto step = portion.steps.begin(); status.ok() && step != portion.steps.end(); ++step)
      status = Send(**step, parts);
    writer_.head().set_is_last(portion.is_last && status.ok());
    status.Update(writer_.Flush());
    if (!status.ok() || portion.is_last) return status;
  }
}

absl::Status Iteration::Send(const Step& step, std::deque<pipeline::Element>& parts) {
  const v1::Member& member = request_.member();
  if (!step.snapshot.empty()) {
    WS_RETURN_IF_ERROR(writer_.Flush());
    WS_RETURN_IF_ERROR(writer_.SendSnapshot(step.snapshot));
  }
  if (request_.split() == v1::SPLIT_NONE) return writer_.Add(step.elements[0]);
  if (request_.split() == v1::SPLIT_ELEMENT) {
    return member.rank() < std::ssize(step.elements) ? writer_.Add(step.elements[member.rank()])
                                                     : absl::OkStatus();
  }
  const auto cut = [&] {
    const pipeline::Rows rows(step.elements[0], leaves_);
    const auto [begin, end] = RowsOfRank(rows.size(), member.rank(), member.world_size());
    parts.push_back(rows.Range(begin, end));
    return rows.size();
  };
  WS_ASSIGN_OR_RETURN(const int64_t global_rows,
                      Annotate(pipeline::Caught(cut), "split=\"batch\""));
  writer_.head().add_global_rows(global_rows);
  return writer_.Add(parts.back());
}

}  // namespace warmstore
