// The C++ client.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "client/cpp/checkpoint_output.h"
#include "client/cpp/dataset.h"
#include "client/cpp/iterator.h"
#include "client/cpp/tensor.h"
#include "client/formats/model_folder.h"
#include "client/transport/connection.h"
#include "proto/conversions.h"
#include "warmstore_bundle.pb.h"
#include "warmstore_remap.pb.h"
#include "warmstore_upkeep.pb.h"

namespace warmstore {

// New contents for some rows of a base's array. Borrows both.
struct UpdatedRows {
  std::span<const int64_t> ids;  // Strictly ascending.
  TensorSource rows;             // Named as the array, with one whole slice.
};

struct SaveOptions {
  // Borrows the vocabulary, which is named "tokens".
  static SaveOptions With(const ModelAssets& assets);

  std::optional<int64_t> step;  // The highest plus one, unless set.
  std::map<std::string, const Vocabulary*> vocabularies;
  std::map<std::string, v1::VocabularyLayout> layouts;  // By vocabulary, where needed.
  std::map<std::string, std::string> files;             // Contents by name, such as "config.json".
  std::map<std::string, v1::Value> metadata;
  Progress progress;
  std::string base;  // A ref from which to inherit what is not given.
  std::vector<UpdatedRows> row_updates;
  std::map<std::string, std::string> iterators;  // States by name.
};

// One rank's part of a version. Destroying it before Commit fails every rank.
class Writer {
 public:
  // Sends tensors, or this rank's slices of them, whose memory is then free again.
  absl::Status Put(std::span<const TensorSource> tensors,
                   std::span<const UpdatedRows> row_updates = {});
  absl::Status PutIterator(const std::string& name, const std::string& state);
  // Waits until every rank has finished and the version is durable.
  absl::StatusOr<v1::VersionInfo> Commit();

 private:
  friend class Client;
  explicit Writer(OpenCall call) : call_(std::move(call)) {}

  OpenCall call_;
};

struct ImportOptions {
  std::optional<int64_t> step;
  VocabularyPath vocabulary;  // Without a path, that of the checkpoint's folder, if any.
  Progress progress;
};

// Tokens in the client's memory, or the name of a stored vocabulary.
using VocabularyArgument = std::variant<const Vocabulary*, v1::StoredVocabulary>;

struct VocabRemappingOptions {
  int64_t new_vocab_offset = 0;
  std::optional<int64_t> num_new_vocab;  // All from the offset on, unless set.
  int64_t old_vocab_size = -1;
  v1::OnDuplicate on_duplicate = v1::ON_DUPLICATE_ERROR;
};

struct Remapping {
  std::span<const int64_t> ids() const { return data.As<int64_t>(); }

  Buffer data;
  int64_t num_present;
};

// See LoadAndRemapMatrixRequest.
struct MatrixRemappingOptions {
  std::span<const int64_t> col_remapping;
  Bytes initializing_values;
  std::optional<v1::Initializer> initializer;
  int64_t new_row_offset = 0;
  int64_t max_rows_in_memory = -1;
  bool allow_repeats = false;
};

// The change of one vocabulary in a warm start.
struct RemapArgument {
  v1::Remap options;
  VocabularyArgument new_vocab;
  std::optional<VocabularyArgument> old_vocab;  // The one stored with the source, unless set.
};

// A ref is "NAME@STEP", or "NAME" for the highest step. Thread-safe.
class Client {
 public:
  static absl::StatusOr<Client> Connect(ConnectOptions options = {});

  // Uses the store in a folder. Unless a server has it open, runs `program` as a
  // private one, which ends with its last client.
  static absl::StatusOr<Client> Open(const std::filesystem::path& store,
                                     const std::string& program = "warmstore",
                                     ConnectOptions options = {});

  // Returns once the version is durable.
  absl::StatusOr<v1::VersionInfo> Save(const std::string& name,
                                       std::span<const TensorSource> tensors,
                                       const SaveOptions& options = {}) const;
  // Joins a save of several ranks. `options` must have a step.
  absl::StatusOr<Writer> StartWriter(const std::string& name, const v1::Writer& rank,
                                     const SaveOptions& options) const;
  // Saves a TensorFlow or safetensors checkpoint, streaming it from its files. A
  // folder's config and tokenizer are stored with it.
  absl::StatusOr<v1::VersionInfo> Import(const std::filesystem::path& path, const std::string& name,
                                         const ImportOptions& options = {}) const;
  // `assets_from` is a ref whose attached files take the place of the version's own.
  absl::StatusOr<OutputSummary> Export(const std::string& ref, const std::filesystem::path& path,
                                       const OutputOptions& options = {},
                                       const std::string& assets_from = "") const;
  // Saves a version whole in another store, at the same step, and under `name` unless that is
  // empty. If it has been copied there before, nothing is sent.
  absl::StatusOr<v1::VersionInfo> Copy(const std::string& ref, const Client& destination,
                                       const std::string& name = "",
                                       const Progress& progress = nullptr) const;
  // The version's arrays, each fetched when it is asked for its bytes, and its files.
  absl::StatusOr<Checkpoint> AsCheckpoint(const std::string& ref) const;

  // An empty name lists every bundle.
  absl::StatusOr<std::vector<v1::VersionInfo>> List(const std::string& name = "") const;
  // The version that `ref` names now.
  absl::StatusOr<v1::VersionInfo> Resolve(const std::string& ref) const;
  // Without names, describes every tensor.
  absl::StatusOr<v1::ShowResponse> Show(const std::string& ref,
                                        std::span<const std::string> names = {},
                                        v1::TensorKind kind = v1::KIND_ARRAY) const;
  absl::Status Delete(const std::string& ref) const;
  // An empty ref checks the whole store.
  absl::StatusOr<v1::VerifyResponse> Verify(const std::string& ref = "") const;

  absl::StatusOr<v1::DiffResponse> Diff(const std::string& old_ref,
                                        const std::string& new_ref) const;

  // See UpkeepService. The first two give the versions that moved.
  absl::StatusOr<std::vector<v1::VersionInfo>> Rewind(const std::string& ref) const;
  absl::StatusOr<std::vector<v1::VersionInfo>> Restore(const std::string& ref) const;
  absl::StatusOr<v1::RetainResponse> Retain(const v1::RetainRequest& request) const;
  absl::StatusOr<v1::CollectResponse> Collect() const;
  absl::StatusOr<v1::RepairResponse> Repair() const;

  // Every array of the version.
  absl::StatusOr<std::map<std::string, Tensor>> Load(const std::string& ref) const;
  // Fills the caller's memory, which must be exactly each named array's size.
  absl::Status LoadInto(const std::string& ref,
                        const std::map<std::string, MutableBytes>& targets) const;
  absl::StatusOr<Tensor> Read(const std::string& ref, const std::string& name,
                              const std::optional<Box>& box = std::nullopt,
                              v1::TensorKind kind = v1::KIND_ARRAY) const;
  absl::StatusOr<Tensor> Gather(const std::string& ref, const std::string& name,
                                std::span<const int64_t> rows) const;

  absl::StatusOr<Remapping> GenerateVocabRemapping(const VocabularyArgument& new_vocab,
                                                   const VocabularyArgument& old_vocab,
                                                   const VocabRemappingOptions& options = {}) const;
  absl::StatusOr<Tensor> LoadAndRemapMatrix(const std::string& ref, const std::string& name,
                                            std::span<const int64_t> row_remapping,
                                            const MatrixRemappingOptions& options = {}) const;

  // Takes all but the remaps and their vocabularies from `request`.
  absl::StatusOr<v1::WarmStartResponse> WarmStart(v1::WarmStartRequest request,
                                                  std::span<const RemapArgument> remaps) const;

  // Takes all but the pipeline and the states from `options`.
  absl::StatusOr<data::Iterator> Iterate(const data::Dataset& dataset,
                                         v1::IterateRequest options = {},
                                         std::span<const std::string_view> states = {}) const;
  absl::StatusOr<v1::ExchangeResponse> Exchange(const v1::ExchangeRequest& request) const;

 private:
  class Fetcher;

  explicit Client(std::shared_ptr<Connection> connection) : connection_(std::move(connection)) {}

  template <typename Response>
  absl::StatusOr<Response> Call(const std::string& method, const Request& request,
                                Reply reply = {}) const {
    WS_RETURN_IF_ERROR(connection_->Call(method, request, reply));
    Response response;
    if (response.ParseFromString(reply.fields())) return response;
    return Internal("the server's answer to {} is malformed", method);
  }

  absl::StatusOr<std::vector<v1::VersionInfo>> CallForVersions(
      const std::string& method, const google::protobuf::MessageLite& request) const;
  absl::StatusOr<v1::SaveRequest> FirstMessage(const std::string& name,
                                               const SaveOptions& options) const;

  absl::StatusOr<v1::VersionInfo> CommitSave(Request request) const;

  // Makes `tensor` the next target of `reply`, with room for its shape.
  static absl::Status ReceiveInto(Tensor& tensor, Reply& reply);
  absl::Status ReadSelections(const v1::VersionInfo& version, std::vector<v1::Selection> selections,
                              Reply reply) const;

  std::shared_ptr<Connection> connection_;
};

}  // namespace warmstore
