#pragma once

#include <optional>
#include <span>
#include <vector>

#include "io/segment_reader.h"
#include "storage/row_moves.h"
#include "storage/version_reader.h"

namespace warmstore {

// Reads verified parts of one stored tensor, however it was sliced when saved.
// Patched rows reach a sink more than once, the newest last.
// Results are encoded as warmstore.v1.DType says. Damage gives DATA_LOSS naming
// the tensor. For one thread at a time; `version` must outlive it.
class TensorReader {
 public:
  TensorReader(VersionReader& version, stored::TensorRecord record);
  static absl::StatusOr<TensorReader> Open(VersionReader& version, const std::string& name,
                                           v1::TensorKind kind = v1::KIND_ARRAY);

  const v1::TensorInfo& info() const { return record_.info(); }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  // For messages, as in `"emb" in bert@0`.
  std::string Label() const;

  // Bounds each read to this many rows, rounded out to checksum blocks.
  void LimitReadsToRows(int64_t rows) { max_rows_ = rows; }

  absl::Status Read(const Box& box, RunSink& sink);

  // Reads consecutive fixed-width elements, from element `position` on.
  absl::Status ReadElements(int64_t position, MutableBytes out);

  // Reads the part `within_row` of each row. The moves must be in range and
  // ascend by `from`; calls whose moves go on strictly ascending read no block twice.
  // Of a string tensor, the moves must fill rows 0 to moves.size() - 1.
  absl::Status ReadRows(std::span<const RowMove> moves, const Box& within_row, RunSink& sink);

  // Reads whole rows in any order and with repeats, after checking their range.
  absl::Status Gather(std::span<const int64_t> rows, RunSink& sink);

 private:
  struct Slice {
    int64_t first_row() const { return box.rank() == 0 ? 0 : box.start[0]; }

    Box box;
    stored::Segment segment;
    std::optional<SegmentReader> reader;
  };

  // A patch's rows are a slice whose rows are numbered by `ids`.
  struct Patch {
    Slice rows;
    Buffer ids;
  };

  // Calls `for_each_run(ids, visit)` for each patch, oldest first, as CopyRuns does.
  template <typename ForEachRun>
  absl::Status CopyPatches(RunSink& sink, const ForEachRun& for_each_run);

  // The slices that may hold any row in [begin, end).
  absl::StatusOr<std::span<Slice>> SlicesUnder(int64_t begin, int64_t end);
  absl::StatusOr<SegmentReader*> ReaderOf(Slice& slice);

  // Calls `for_each_run(slice, visit)` for each slice. That passes `visit` the
  // slice's wanted runs, in elements.
  template <typename ForEachRun>
  absl::Status CopyRuns(std::span<Slice> slices, int64_t result_elements, RunSink& sink,
                        const ForEachRun& for_each_run);
  template <typename ForEachRun>
  absl::Status AnnounceRuns(Slice& slice, const ForEachRun& for_each_run);
  absl::Status Labelled(const absl::Status& status) const;

  VersionReader* version_;
  stored::TensorRecord record_;
  DType dtype_;
  Shape shape_;
  int64_t max_rows_ = 0;

  std::vector<Slice> slices_;  // Those under the rows from begin to end.
  int64_t slices_begin_ = 0;
  int64_t slices_end_ = 0;
  size_t open_readers_ = 0;
  std::vector<Patch> patches_;  // Those that have been loaded.
};

// The row numbers of a patch, as int64.
absl::StatusOr<Buffer> ReadRowIds(VersionReader& version, const stored::Patch& patch);

// The whole tensor in memory. For vocabularies and attached files.
absl::StatusOr<Buffer> ReadWhole(TensorReader& tensor);

}  // namespace warmstore
