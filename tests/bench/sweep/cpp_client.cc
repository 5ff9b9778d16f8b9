// Does each job that a line of its input names, on the files of the current folder, and then
// prints "done". The job "write" puts the last result in the file "result".

#include <algorithm>
#include <fstream>
#include <iostream>
#include <iterator>

#include "client/cpp/client.h"
#include "client/formats/vocabulary_path.h"

namespace warmstore {
namespace {

class Jobs {
 public:
  Jobs(Client client, Tensor table) : client_(std::move(client)), table_(std::move(table)) {
    std::ifstream file("rows");
    rows_.Append(AsBytes(std::string(std::istreambuf_iterator<char>(file), {})));
  }

  absl::Status Do(const std::string& job) {
    if (job == "write") return Write();
    last_job_ = job;
    if (job == "load") {
      return client_.LoadInto("table", {{"w", AsMutableBytes(loaded_)}});
    }
    if (job == "save") {
      const TensorSource source =
          WholeTensor("w", table_.dtype, table_.shape, AsBytes(table_.data));
      return client_.Save("copy", {&source, 1}).status();
    }
    if (job == "remap") return Keep(client_.LoadAndRemapMatrix("table", "w", rows_.As<int64_t>()));
    return job == "match" ? Match() : Iterate();
  }

 private:
  template <typename Result>
  absl::Status Keep(absl::StatusOr<Result> result) {
    if (result.ok()) result_ = std::move(result->data);
    return result.status();
  }

  absl::Status Match() {
    const std::vector<VocabularyPath> paths = {{"new.txt"}, {"old.txt"}};
    WS_ASSIGN_OR_RETURN(const std::vector<Vocabulary> read, ReadVocabularies(paths));
    return Keep(client_.GenerateVocabRemapping(&read[0], &read[1]));
  }

  absl::Status Iterate() {
    const auto dataset = data::Dataset::Range(0, 1'000'000).Shuffle(1000, 1).Batch(100);
    WS_ASSIGN_OR_RETURN(data::Iterator iterator, client_.Iterate(dataset));
    while (true) {
      WS_ASSIGN_OR_RETURN(const auto batch, iterator.Next());
      if (!batch) return absl::OkStatus();
      result_.Append(batch->arrays[0].bytes);
    }
  }

  absl::Status Write() {
    if (last_job_ == "save") WS_RETURN_IF_ERROR(Keep(client_.Read("copy", "w")));
    std::ofstream("result") << AsText(AsBytes(last_job_ == "load" ? loaded_ : result_));
    std::ranges::fill(AsMutableBytes(loaded_), std::byte{0});
    result_ = {};
    return absl::OkStatus();
  }

  Client client_;
  Tensor table_;
  Buffer rows_;
  Buffer result_;
  Buffer loaded_{table_.data.size()};
  std::string last_job_;
};

absl::Status Serve() {
  WS_ASSIGN_OR_RETURN(const Client client, Client::Connect());
  WS_ASSIGN_OR_RETURN(Tensor table, client.Read("table", "w"));
  Jobs jobs(client, std::move(table));
  for (std::string job; std::getline(std::cin, job); std::cout << "done\n" << std::flush) {
    WS_RETURN_IF_ERROR(jobs.Do(job));
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace warmstore

int main() {
  const absl::Status status = warmstore::Serve();
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
