#include "client/transport/replicas.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "tensor/crc32c.h"
#include "tensor/errors.h"
#include "tensor/random_id.h"

namespace warmstore {

absl::StatusOr<std::unique_ptr<Replicas>> Replicas::Create(const std::string& addresses,
                                                           const std::string& token,
                                                           const Tls& tls) {
  // Sorted, so that ranks agree however each has listed them. A socket's path may hold commas.
  std::set<std::string> sorted = {addresses};
  if (!addresses.starts_with("unix:")) {
    sorted.clear();
    for (const absl::string_view address : absl::StrSplit(addresses, ',', absl::SkipWhitespace()))
      sorted.emplace(absl::StripAsciiWhitespace(address));
  }
  if (sorted.empty()) return InvalidArgument("{} holds no address", Quoted(addresses));
  auto replicas = std::make_unique<Replicas>();
  for (const std::string& address : sorted) {
    WS_ASSIGN_OR_RETURN(replicas->replicas_.emplace_back().channel,
                        Channel::Create(address, token, tls));
  }
  replicas->turn_ = LoadUnaligned<size_t>(RandomId().data());
  return replicas;
}

std::vector<size_t> Replicas::OrderFor(const std::string& group) {
  std::vector<size_t> order(size());
  std::iota(order.begin(), order.end(), 0);
  const size_t first = group.empty() ? turn_++ : Crc32c(AsBytes(group));
  std::ranges::rotate(order, order.begin() + static_cast<ptrdiff_t>(first % size()));
  if (group.empty() && size() > 1) {
    std::ranges::stable_partition(order, [&, now = Clock::now()](size_t index) {
      return replicas_[index].shunned_until.load() < now;
    });
  }
  return order;
}

void Replicas::NoteUnavailable(size_t index) {
  replicas_[index].shunned_until = Clock::now() + std::chrono::seconds(10);
}

}  // namespace warmstore
