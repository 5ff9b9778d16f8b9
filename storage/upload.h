#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <string>

#include "storage/backend.h"
#include "storage/data_file.h"
#include "storage/string_runs.h"
#include "tensor/box.h"

namespace warmstore {

// What to do with a slice's bytes.
struct Route {
  bool is_stored = true;
  std::function<void(Bytes)> observe;  // Sees them in order, if set.
};

// The bytes of one writer, on their way into a new data file. The file goes
// with this object unless a committed version has come to use it.
class Upload {
 public:
  using Router = absl::FunctionRef<Route(const Box&)>;

  explicit Upload(Backend& backend);

  // Checks a declaration on its own, and reserves room for its slices. Whether
  // they tile the tensor is left to ManifestBuilder. The result has only the
  // slices that `route` has stored.
  absl::StatusOr<stored::Tensor> Declare(
      const v1::TensorDeclaration& declaration, Router route = [](const Box&) { return Route(); });

  // Takes the declared slices' bytes, in order.
  absl::Status Append(Bytes bytes);

  // Declare and Append in one, for a whole tensor that is in memory.
  absl::StatusOr<stored::Tensor> Put(const v1::TensorInfo& info,
                                     std::initializer_list<Bytes> parts);

  absl::Status CheckNothingAwaited() const;
  // Checks that every byte has come, and makes them durable.
  absl::Status Finish();

 private:
  struct AwaitedSlice {
    std::string tensor;
    uint64_t remaining;
    std::optional<StringEndsChecker> string_ends;
    Route route;
  };

  Upload(Backend& backend, const std::string& file_id);

  absl::Status DeclareSlices(const v1::TensorDeclaration& declaration, Router route,
                             stored::Tensor& tensor);
  absl::Status DeclareSlice(const Box& box, uint64_t declared_size, Router route,
                            stored::Tensor& tensor);

  Pin pin_;
  DataFileWriter file_;
  std::deque<AwaitedSlice> awaited_;
};

}  // namespace warmstore
