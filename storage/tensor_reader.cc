#include "storage/tensor_reader.h"

#include <algorithm>

#include "io/referral_sink.h"
#include "proto/conversions.h"
#include "storage/string_runs.h"
#include "tensor/run_pattern.h"

namespace warmstore {
namespace {

// Each open reader holds at most one window, so this bounds a read's memory.
constexpr size_t kMaxOpenReaders = (size_t{32} << 20) / kMaxLoanBytes;

absl::StatusOr<Run> ToPackedBytes(Run elements, DType dtype) {
  const uint64_t bits = TraitsOf(dtype).bits;
  if (((elements.source * bits | elements.target * bits | elements.length * bits) & 7) != 0) {
    return InvalidArgument("{} is bit-packed, and the selection cuts it inside a byte",
                           NameOf(dtype));
  }
  return Run{elements.source * bits / 8, elements.target * bits / 8, elements.length * bits / 8};
}

}  // namespace

TensorReader::TensorReader(VersionReader& version, stored::TensorRecord record)
    : version_(&version),
      record_(std::move(record)),
      dtype_(DTypeOf(info())),
      shape_(ShapeOf(info())) {}

absl::StatusOr<TensorReader> TensorReader::Open(VersionReader& version, const std::string& name,
                                                v1::TensorKind kind) {
  WS_ASSIGN_OR_RETURN(stored::TensorRecord record, version.FindTensor(name, kind));
  return TensorReader(version, std::move(record));
}

std::string TensorReader::Label() const {
  return fmt::format("{} in {}", Quoted(info().name()), version_->ref());
}

absl::Status TensorReader::Read(const Box& box, RunSink& sink) {
  WS_RETURN_IF_ERROR(Labelled(CheckWithin(box, shape_)));
  if (box.empty()) return absl::OkStatus();
  WS_ASSIGN_OR_RETURN(const std::span<Slice> slices,
                      box.rank() == 0 ? SlicesUnder(0, 1) : SlicesUnder(box.start[0], box.end(0)));
  WS_RETURN_IF_ERROR(Labelled(
      CopyRuns(slices, NumElements(box.size), sink, [&](const Slice& slice, const auto& visit) {
        return RunPattern(slice.box, box).ForEach(0, 0, visit);
      })));
  return Labelled(CopyPatches(sink, [&](std::span<const int64_t> ids, const auto& visit) {
    const Box whole_row = Box::Whole(shape_).WithinRow();
    const RunPattern pattern(whole_row, box.WithinRow());
    const int64_t stored_width = NumElements(whole_row.size);
    const int64_t result_width = NumElements(box.WithinRow().size);
    for (auto id = std::ranges::lower_bound(ids, box.start[0]); id != ids.end() && *id < box.end(0);
         ++id) {
      WS_RETURN_IF_ERROR(pattern.ForEach((id - ids.begin()) * stored_width,
                                         (*id - box.start[0]) * result_width, visit));
    }
    return absl::OkStatus();
  }));
}

absl::Status TensorReader::ReadElements(int64_t position, MutableBytes out) {
  const int64_t bits = TraitsOf(dtype_).bits;
  if (!shape_.empty() && shape_.back() * bits % 8 != 0) {
    // Boxes would end inside bytes, as its rows do. So would slices, so it has only one.
    WS_ASSIGN_OR_RETURN(const std::span<Slice> whole, SlicesUnder(0, shape_[0]));
    const Run run{static_cast<uint64_t>(position), 0, out.size() * 8 / bits};
    MemorySink sink(out);
    return Labelled(CopyRuns(whole, static_cast<int64_t>(run.length), sink,
                             [&](const Slice&, const auto& visit) { return visit(run); }));
  }
  while (!out.empty()) {
    const Box box = BoxFrom(shape_, position, std::ssize(out) * 8 / bits);
    MemorySink sink(out);
    WS_RETURN_IF_ERROR(Read(box, sink));
    position += NumElements(box.size);
    out = out.subspan(NumElements(box.size) * bits / 8);
  }
  return absl::OkStatus();
}

absl::Status TensorReader::ReadRows(std::span<const RowMove> moves, const Box& within_row,
                                    RunSink& sink) {
  const int64_t result_width = NumElements(within_row.size);
  if (moves.empty() || result_width == 0) return absl::OkStatus();
  WS_ASSIGN_OR_RETURN(const std::span<Slice> slices,
                      SlicesUnder(moves.front().from, moves.back().from + 1));
  const auto for_each_run = [&](const Slice& slice, const auto& visit) {
    const Box stored_part = slice.box.WithinRow();
    const RunPattern pattern(stored_part, within_row);
    if (pattern.empty()) return absl::OkStatus();
    const int64_t stored_width = NumElements(stored_part.size);
    const int64_t begin = slice.box.start[0];
    const int64_t end = slice.box.end(0);
    for (auto move = std::ranges::lower_bound(moves, begin, {}, &RowMove::from);
         move != moves.end() && move->from < end; ++move) {
      WS_RETURN_IF_ERROR(
          pattern.ForEach((move->from - begin) * stored_width, move->to * result_width, visit));
    }
    return absl::OkStatus();
  };
  WS_RETURN_IF_ERROR(
      Labelled(CopyRuns(slices, std::ssize(moves) * result_width, sink, for_each_run)));

  return Labelled(CopyPatches(sink, [&](std::span<const int64_t> ids, const auto& visit) {
    const Box whole_row = Box::Whole(shape_).WithinRow();
    const RunPattern pattern(whole_row, within_row);
    const int64_t stored_width = NumElements(whole_row.size);
    // Either list may be far the longer, so each skips ahead to the other.
    auto id = ids.begin();
    for (auto move = moves.begin(); move != moves.end();) {
      id = std::lower_bound(id, ids.end(), move->from);
      if (id == ids.end()) break;
      move = std::ranges::lower_bound(move, moves.end(), *id, {}, &RowMove::from);
      for (; move != moves.end() && move->from == *id; ++move) {
        WS_RETURN_IF_ERROR(
            pattern.ForEach((id - ids.begin()) * stored_width, move->to * result_width, visit));
      }
    }
    return absl::OkStatus();
  }));
}

absl::Status TensorReader::Gather(std::span<const int64_t> rows, RunSink& sink) {
  if (shape_.empty()) return InvalidArgument("{} is a scalar, and has no rows", Label());
  for (size_t i = 0; i < rows.size(); ++i) {
    if (rows[i] < 0 || rows[i] >= shape_[0]) {
      return InvalidArgument("rows[{}] is {}, but {} has {} rows", i, rows[i], Label(), shape_[0]);
    }
  }
  return ReadRows(RowMoves(rows).sorted(), Box::Whole(shape_).WithinRow(), sink);
}

absl::StatusOr<std::span<TensorReader::Slice>> TensorReader::SlicesUnder(int64_t begin,
                                                                         int64_t end) {
  if (record_.has_whole()) {
    if (slices_.empty()) slices_.push_back({Box::Whole(shape_), record_.whole()});
    return std::span(slices_);
  }
  if (begin < slices_begin_ || end > slices_end_) {
    // A second look-up means a scan, so it fetches all that the scan can need.
    slices_end_ = slices_end_ > 0 && !shape_.empty() ? shape_[0] : end;
    slices_begin_ = begin;
    WS_ASSIGN_OR_RETURN(auto found, version_->FindSlices(record_, slices_begin_, slices_end_));
    std::vector<Slice> known = std::exchange(slices_, {});
    std::erase_if(known, [](const Slice& slice) { return !slice.reader; });
    open_readers_ = std::ranges::count_if(
        patches_, [](const Patch& patch) { return patch.rows.reader.has_value(); });
    for (stored::Slice& slice : found) {
      Slice& added = slices_.emplace_back();
      added.box = FromProto(slice.box());
      added.segment = std::move(*slice.mutable_segment());
      if (const auto open = std::ranges::find(known, added.box, &Slice::box); open != known.end()) {
        added.reader = std::move(open->reader);
        ++open_readers_;
      }
    }
  }
  return std::span<Slice>(
      std::ranges::upper_bound(slices_, begin - record_.tallest_slice(), {}, &Slice::first_row),
      std::ranges::lower_bound(slices_, end, {}, &Slice::first_row));
}

absl::StatusOr<SegmentReader*> TensorReader::ReaderOf(Slice& slice) {
  if (slice.reader) return &*slice.reader;
  if (open_readers_ >= kMaxOpenReaders) {
    for (Patch& patch : patches_) patch.rows.reader.reset();
    for (Slice& other : slices_) other.reader.reset();
    open_readers_ = 0;
  }
  uint64_t window_bytes = slice.segment.size();
  if (max_rows_ > 0 && slice.box.rank() > 0 && max_rows_ < slice.box.size[0]) {
    window_bytes = window_bytes / slice.box.size[0] * max_rows_;
  }
  WS_ASSIGN_OR_RETURN(slice.reader, version_->OpenSegment(slice.segment, window_bytes));
  ++open_readers_;
  return &*slice.reader;
}

template <typename ForEachRun>
absl::Status TensorReader::AnnounceRuns(Slice& slice, const ForEachRun& for_each_run) {
  constexpr uint64_t kLongestGap = 64 << 10;  // Costs less than a request of its own.
  const uint64_t bits = TraitsOf(dtype_).bits;
  Extents ranges;
  WS_RETURN_IF_ERROR(for_each_run(slice, [&](Run run) {
    const uint64_t begin = run.source * bits / 8;
    if (ranges.empty() || begin > ranges.back().offset + ranges.back().size + kLongestGap)
      ranges.push_back({begin, 0});
    Extent& last = ranges.back();
    last.size = std::max(last.offset + last.size, begin + run.length * bits / 8) - last.offset;
    return absl::OkStatus();
  }));
  if (ranges.empty()) return absl::OkStatus();
  WS_ASSIGN_OR_RETURN(const SegmentReader* const reader, ReaderOf(slice));
  reader->WillRead(ranges);
  return absl::OkStatus();
}

template <typename ForEachRun>
absl::Status TensorReader::CopyRuns(std::span<Slice> slices, int64_t result_elements, RunSink& sink,
                                    const ForEachRun& for_each_run) {
  if (!IsFixedWidth(dtype_)) {
    std::vector<std::pair<Run, Slice*>> runs;
    for (Slice& slice : slices) {
      WS_RETURN_IF_ERROR(for_each_run(slice, [&](Run run) {
        runs.emplace_back(run, &slice);
        return absl::OkStatus();
      }));
    }
    std::ranges::sort(runs, {}, [](const auto& entry) { return entry.first.target; });
    StringAssembler strings(result_elements, sink);
    for (const auto& [run, slice] : runs) {
      WS_ASSIGN_OR_RETURN(SegmentReader* const reader, ReaderOf(*slice));
      WS_RETURN_IF_ERROR(strings.Append(*reader, NumElements(slice->box.size), run));
    }
    return absl::OkStatus();
  }

  const uint64_t width = IsPacked(dtype_) ? 0 : TraitsOf(dtype_).bits / 8;
  auto* const referrals = dynamic_cast<ReferralSink*>(&sink);
  for (Slice& slice : slices) {
    if (version_->is_remote()) WS_RETURN_IF_ERROR(AnnounceRuns(slice, for_each_run));
    SegmentReader* reader = nullptr;  // Opened late: a slice may hold nothing wanted.
    bool refers = false;
    WS_RETURN_IF_ERROR(for_each_run(slice, [&](Run run) {
      if (reader == nullptr) [[unlikely]] {
        WS_ASSIGN_OR_RETURN(reader, ReaderOf(slice));
        refers = referrals != nullptr && referrals->ReferTo(reader->place());
      }
      Run bytes{run.source * width, run.target * width, run.length * width};
      if (width == 0) [[unlikely]] {
        WS_ASSIGN_OR_RETURN(bytes, ToPackedBytes(run, dtype_));
      }
      return refers ? referrals->Refer(bytes) : reader->Copy(bytes, sink);
    }));
    if (reader != nullptr) WS_RETURN_IF_ERROR(reader->Flush(sink));
  }
  return absl::OkStatus();
}

template <typename ForEachRun>
absl::Status TensorReader::CopyPatches(RunSink& sink, const ForEachRun& for_each_run) {
  auto* const referrals = dynamic_cast<ReferralSink*>(&sink);
  for (int i = 0; i < record_.patches_size(); ++i) {
    if (i == std::ssize(patches_)) {
      WS_ASSIGN_OR_RETURN(Buffer ids, ReadRowIds(*version_, record_.patches(i)));
      Box box = Box::Whole(shape_);
      box.size[0] = std::ssize(ids.As<int64_t>());
      patches_.push_back({{box, record_.patches(i).rows()}, std::move(ids)});
    }
    Patch& patch = patches_[i];
    if (referrals != nullptr) WS_RETURN_IF_ERROR(referrals->Barrier());
    WS_RETURN_IF_ERROR(CopyRuns({&patch.rows, 1}, 0, sink, [&](const Slice&, const auto& visit) {
      return for_each_run(patch.ids.As<int64_t>(), visit);
    }));
  }
  return absl::OkStatus();
}

absl::Status TensorReader::Labelled(const absl::Status& status) const {
  return status.ok() ? status : Annotate(status, Label());
}

absl::StatusOr<Buffer> ReadRowIds(VersionReader& version, const stored::Patch& patch) {
  WS_ASSIGN_OR_RETURN(SegmentReader reader, version.OpenSegment(patch.row_ids()));
  Buffer ids(patch.row_ids().size());
  WS_RETURN_IF_ERROR(reader.Read(0, AsMutableBytes(ids)));
  return ids;
}

absl::StatusOr<Buffer> ReadWhole(TensorReader& tensor) {
  Buffer contents(tensor.info().byte_size());
  MemorySink sink(AsMutableBytes(contents));
  WS_RETURN_IF_ERROR(tensor.Read(Box::Whole(tensor.shape()), sink));
  return contents;
}

}  // namespace warmstore
