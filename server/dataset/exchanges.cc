#include "server/dataset/exchanges.h"

#include <fmt/ranges.h>

#include "pipeline/expressions/reductions.h"
#include "pipeline/values/stacking.h"
#include "server/dataset/groups.h"
#include "wire/message_stream.h"

namespace warmstore {
namespace {

using pipeline::Array;
using pipeline::Reduction;
using pipeline::Refuse;

constexpr std::chrono::minutes kKeptFor(10);
constexpr size_t kBytesOfAPart = 512;

// All that the ranks must agree in.
std::string Signature(const v1::ExchangeRequest& request) {
  std::vector<std::string> types;
  for (const v1::SmallTensor& tensor : request.tensors()) {
    const absl::StatusOr<DType> dtype = DTypeFromNumber(tensor.dtype());
    types.push_back(fmt::format("{} {} [{}]", Quoted(tensor.name()),
                                dtype.ok() ? NameOf(*dtype) : "?",
                                fmt::join(tensor.shape(), ", ")));
  }
  return fmt::format("{} of {} among {}", Quoted(request.op()), fmt::join(types, ", "),
                     request.member().world_size());
}

Array Combine(const Array& stacked, const std::string& op) {
  static const std::map<std::string, Reduction> kOps = {{"sum", Reduction::kSum},
                                                        {"mean", Reduction::kMean},
                                                        {"min", Reduction::kMin},
                                                        {"max", Reduction::kMax}};
  if (op == "gather") return stacked;
  if (!kOps.contains(op)) Refuse("the op is {}, not sum, mean, min or max", Quoted(op));
  if (!pipeline::IsReal(stacked.dtype()))
    Refuse("only real numbers can be reduced, not {}", NameOf(stacked.dtype()));
  const bool widens = op == "mean" && pipeline::IsInteger(stacked.dtype());
  return Reduce(widens ? Cast(stacked, DType::kFloat64) : stacked, kOps.at(op), 0, false);
}

v1::ExchangeResponse Result(const std::map<int, v1::ExchangeRequest>& parts) {
  const v1::ExchangeRequest& first = parts.at(0);
  v1::ExchangeResponse response;
  for (int i = 0; i < first.tensors_size(); ++i) {
    std::vector<pipeline::Element> ranks;
    for (const auto& [rank, part] : parts) {
      const v1::SmallTensor& tensor = part.tensors(i);
      ranks.push_back({Array::Decode(pipeline::OrFail(DTypeFromNumber(tensor.dtype())),
                                     {tensor.shape().begin(), tensor.shape().end()},
                                     AsBytes(tensor.contents()), nullptr)});
    }
    const Array result = Combine(Stack(ranks, 0, pipeline::Kind::kDense).values, first.op());
    v1::SmallTensor& tensor = *response.add_tensors();
    tensor.set_dtype(static_cast<v1::DType>(result.dtype()));
    tensor.mutable_shape()->Assign(result.shape().begin(), result.shape().end());
    TextSink contents(*tensor.mutable_contents());
    pipeline::OrFail(result.EncodeTo(contents));
  }
  return response;
}

absl::Status CheckSize(const v1::ExchangeRequest& request) {
  size_t bytes = 0;
  for (const v1::SmallTensor& tensor : request.tensors()) bytes += tensor.contents().size();
  if (request.op() == "gather") bytes *= request.member().world_size();
  if (bytes <= kMessageBytes) return absl::OkStatus();
  return ResourceExhausted(
      "the result would take {} bytes, over the limit of 1 MiB; this is for metrics, not gradients",
      bytes);
}

}  // namespace

void Exchanges::Round::Add(const v1::ExchangeRequest& request) {
  const int rank = request.member().rank();
  const auto [own, is_new] = parts.try_emplace(rank, request);
  const auto other = own == parts.begin() ? std::prev(parts.end()) : parts.begin();
  if (outcome) return;
  if (!is_new && own->second.id() != request.id())
    return End(InvalidArgument("two processes are rank {}", rank));
  if (const absl::Status size = CheckSize(request); !size.ok()) return End(size);
  if (Signature(request) != Signature(other->second)) {
    return End(InvalidArgument("rank {} asks for {}, but rank {} for {}", rank, Signature(request),
                               other->first, Signature(other->second)));
  }
  if (std::ssize(parts) == request.member().world_size())
    End(pipeline::Caught([&] { return Result(parts); }));
}

void Exchanges::Round::End(absl::StatusOr<v1::ExchangeResponse> result) {
  outcome = std::move(result);
  for (auto& [rank, part] : parts)
    google::protobuf::RepeatedPtrField<v1::SmallTensor>().Swap(part.mutable_tensors());
  ended.notify_all();
}

size_t Exchanges::Round::CountBytes() const {
  size_t bytes = outcome && outcome->ok() ? (*outcome)->ByteSizeLong() : 0;
  for (const auto& [rank, part] : parts) bytes += kBytesOfAPart + part.ByteSizeLong();
  return bytes;
}

absl::Status Exchanges::MakeRoom(size_t bytes) {
  const auto recount = [&] {
    bytes_ = 0;
    for (const auto& [key, round] : rounds_) bytes_ += round->CountBytes();
    return bytes_;
  };
  if (bytes_ + bytes > max_bytes_ && recount() + bytes > max_bytes_ / 2) {
    std::erase_if(rounds_, [](const auto& entry) {
      return entry.second.use_count() == 1 && entry.second->outcome;
    });
    recount();
  }
  if (bytes_ + bytes > max_bytes_) {
    return ResourceExhausted(
        "exchanges under way hold {} bytes, and may hold {}; raise the server's --memory-limit",
        bytes_, max_bytes_);
  }
  bytes_ += bytes;
  return absl::OkStatus();
}

absl::StatusOr<v1::ExchangeResponse> Exchanges::Exchange(
    const v1::ExchangeRequest& request, absl::FunctionRef<absl::Status()> proceed) {
  const v1::Member& member = request.member();
  WS_RETURN_IF_ERROR(CheckMember(member));
  if (member.world_size() == 1) {
    Round alone;
    alone.Add(request);
    return *alone.outcome;
  }
  std::unique_lock lock(mutex_);
  WS_RETURN_IF_ERROR(MakeRoom(kBytesOfAPart + request.ByteSizeLong()));
  std::shared_ptr<Round>& entry = rounds_[{member.group(), member.ordinal(), request.round()}];
  // A round that this rank has finished under another id was an earlier launch's.
  if (!entry || (entry->outcome && entry->parts.contains(member.rank()) &&
                 entry->parts[member.rank()].id() != request.id())) {
    entry = std::make_shared<Round>();
  }
  const std::shared_ptr<Round> round = entry;
  round->Add(request);
  const Key key_before(member.group(), member.ordinal(), request.round() - 1);
  for (const auto start = round->last_used = Clock::now(); !round->outcome;
       round->last_used = Clock::now()) {
    WS_RETURN_IF_ERROR(proceed());
    // A server has ended after it answered this rank, and before it answered another.
    if (const auto before = rounds_.find(key_before);
        before != rounds_.end() && !before->second->outcome &&
        !before->second->parts.contains(member.rank())) {
      return absl::AbortedError("another rank has lost the round before; repeat it, and then this");
    }
    round->ended.wait_for(lock, std::chrono::milliseconds(50));
    if (round->outcome ||
        std::chrono::duration<double>(Clock::now() - start).count() < PatienceOf(member))
      continue;
    int missing = 0;
    while (round->parts.contains(missing)) ++missing;
    round->End(absl::DeadlineExceededError(
        fmt::format("rank {} of group {} has not taken part within {} seconds", missing,
                    Quoted(member.group()), PatienceOf(member))));
  }
  // Every rank has come this far, so none will ask for the round before again.
  if (round->outcome->ok()) rounds_.erase(key_before);
  return *round->outcome;
}

void Exchanges::Expire() {
  const std::lock_guard lock(mutex_);
  std::erase_if(
      rounds_, [](const auto& entry) { return Clock::now() - entry.second->last_used > kKeptFor; });
}

}  // namespace warmstore
