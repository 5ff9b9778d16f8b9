// Builds a pipeline, reads a part of it, commits the position, and goes on from there.
// Usage: iterate_example, with WARMSTORE_SERVER and WARMSTORE_TOKEN as for any client.

#include <fmt/ranges.h>

#include "client/cpp/client.h"

namespace {

namespace ws = warmstore;
using ws::data::Dataset;
using ws::data::Values;

absl::Status Print(ws::data::Iterator& iterator, int most) {
  while (most-- > 0) {
    WS_ASSIGN_OR_RETURN(const auto batch, iterator.Next());
    if (!batch) break;
    fmt::print("{}\n", batch->As<int64_t>(0));
  }
  return absl::OkStatus();
}

absl::Status Run() {
  WS_ASSIGN_OR_RETURN(const ws::Client client, ws::Client::Connect());
  const Dataset dataset =
      Dataset::Range(1, 6)
          .FlatMap([](const Values& outer) {
            return Dataset::Range(0, outer[0]).Map([&](const Values& inner) -> Values {
              return {outer[0] * 10 + inner[0]};
            });
          })
          .Filter([](const Values& element) -> Values { return {Equal(element[0] % 2, 0)}; })
          .Batch(2);

  WS_ASSIGN_OR_RETURN(ws::data::Iterator first, client.Iterate(dataset));
  WS_RETURN_IF_ERROR(Print(first, 2));
  WS_ASSIGN_OR_RETURN(const auto version, client.Save("iterate-example", {},
                                                      {.iterators = {{"train", first.State()}}}));

  ws::v1::IterateRequest options;
  options.set_resume_ref(ws::RefOf(version));
  options.set_resume_name("train");
  WS_ASSIGN_OR_RETURN(ws::data::Iterator rest, client.Iterate(dataset, options));
  return Print(rest, 100);
}

}  // namespace

int main() {
  const absl::Status status = Run();
  if (!status.ok()) fmt::print(stderr, "{}\n", ws::MessageOf(status));
  return status.ok() ? 0 : 1;
}
