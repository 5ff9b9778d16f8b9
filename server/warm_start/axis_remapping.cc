#include "server/warm_start/axis_remapping.h"

#include <cmath>
#include <numeric>

#include "server/warm_start/row_shuffle.h"
#include "tensor/number_codec.h"

namespace warmstore {
namespace {

constexpr size_t kLargestHeldTable = size_t{32} << 20;
constexpr size_t kStreamedBytes = size_t{256} << 10;
constexpr int64_t kWidestRow = 1 << 20;
constexpr int64_t kNormSamples = 2000;

int64_t WidthOf(const AxisRemapping& job) {
  return NumElements({job.old_shape.begin() + job.axis + 1, job.old_shape.end()});
}

// The norms of evenly spaced kept rows, and of evenly spaced new ones.
class NormSamples {
 public:
  explicit NormSamples(const AxisRemapping& job) : dtype_(job.dtype), values_(WidthOf(job)) {
    v1::TensorReport counts;
    job.plan->Count(job.policy.one_heir, counts);
    const std::array steps = {counts.num_new() / kNormSamples + 1,
                              counts.num_kept() / kNormSamples + 1};
    std::array<int64_t, 2> seen = {};
    for (int64_t row = 0; row < job.plan->after.used_rows(); ++row) {
      const bool is_kept = job.plan->SourceOf(row, job.policy.one_heir) >= 0;
      if (seen[is_kept]++ % steps[is_kept] == 0) samples_.push_back({row, is_kept});
    }
  }

  void Observe(int64_t first_row, Bytes rows, size_t row_bytes) {
    for (auto sample = std::ranges::lower_bound(samples_, first_row, {}, &Sample::row);
         sample != samples_.end() && (sample->row - first_row) * row_bytes < rows.size();
         ++sample) {
      DecodeNumbers(rows.subspan((sample->row - first_row) * row_bytes), dtype_, values_);
      sample->squares += std::inner_product(values_.begin(), values_.end(), values_.begin(), 0.0);
    }
  }

  void AddTo(v1::TensorReport& report) const {
    for (const Sample& sample : samples_) {
      (sample.is_kept ? report.mutable_kept_norms() : report.mutable_new_norms())
          ->Add(static_cast<float>(std::sqrt(sample.squares)));
    }
  }

 private:
  struct Sample {
    int64_t row;
    bool is_kept;
    double squares = 0;
  };

  DType dtype_;
  std::vector<double> values_;
  std::vector<Sample> samples_;
};

class TableMover {
 public:
  TableMover(const AxisRemapping& job, NewRows new_rows, const ElementSource& read,
             const ElementSink& write, NormSamples* norms)
      : job_(job),
        plan_(*job.plan),
        new_rows_(std::move(new_rows)),
        read_(read),
        write_(write),
        norms_(norms),
        row_bytes_(WidthOf(job) * TraitsOf(job.dtype).bits / 8),
        streamed_rows_(std::max<int64_t>(1, static_cast<int64_t>(kStreamedBytes / row_bytes_))) {}

  absl::Status MoveAll(const StoreFolder& scratch) {
    const int64_t tables =
        NumElements({job_.old_shape.begin(), job_.old_shape.begin() + job_.axis});
    // The bound is on rows of the tensor, and on a later axis a table lies within one.
    const bool is_bounded = job_.axis == 0 && job_.max_rows_in_memory > 0 &&
                            job_.max_rows_in_memory < plan_.before.rows;
    std::optional<RowMoves> moves;
    if (is_bounded || plan_.before.rows * row_bytes_ > kLargestHeldTable) moves = ListMoves();
    for (int64_t table = 0; table < tables; ++table) {
      new_rows_.Start(table * WidthOf(job_));
      WS_RETURN_IF_ERROR(moves ? MoveThroughScratch({scratch, moves->sorted(), row_bytes_})
                               : MoveInMemory());
    }
    return absl::OkStatus();
  }

 private:
  std::span<const int64_t> PiecesFor(int64_t row) const {
    if (job_.policy.new_rows != Fill::kSubwordMean) return {};
    return plan_.PiecesOf(row);
  }

  // The old rows in the order in which Write asks for them.
  RowMoves ListMoves() const {
    Buffer buffer((plan_.after.used_rows() + plan_.match.pieces.size()) * sizeof(RowMove));
    const std::span<RowMove> moves = buffer.As<RowMove>();
    int64_t count = 0;
    const auto add = [&](int64_t from) {
      moves[count] = {count, from};
      ++count;
    };
    for (int64_t row = 0; row < plan_.after.used_rows(); ++row) {
      if (const int64_t source = plan_.SourceOf(row, job_.policy.one_heir); source >= 0)
        add(source);
      for (const int64_t piece : PiecesFor(row)) add(plan_.before.leading_rows + piece);
    }
    buffer.Resize(count * sizeof(RowMove));
    return RowMoves(std::move(buffer));
  }

  absl::Status ReadOldRows(int64_t first, int64_t count) {
    old_rows_.Resize(count * row_bytes_);
    WS_RETURN_IF_ERROR(read_(AsMutableBytes(old_rows_)));
    new_rows_.Observe(first, AsBytes(old_rows_));
    return absl::OkStatus();
  }

  absl::Status MoveInMemory() {
    WS_RETURN_IF_ERROR(ReadOldRows(0, plan_.before.rows));
    return Write([&](int64_t row) {
      return absl::StatusOr<const std::byte*>(old_rows_.data() + row * row_bytes_);
    });
  }

  absl::Status MoveThroughScratch(RowShuffle shuffle) {
    for (int64_t first = 0; first < plan_.before.rows; first += streamed_rows_) {
      WS_RETURN_IF_ERROR(ReadOldRows(first, std::min(streamed_rows_, plan_.before.rows - first)));
      WS_RETURN_IF_ERROR(shuffle.Add(AsBytes(old_rows_)));
    }
    return Write([&](int64_t /*row*/) { return shuffle.Next(); });
  }

  template <typename OldRow>
  absl::Status Write(const OldRow& old_row) {
    for (int64_t first = 0; first < plan_.after.rows; first += streamed_rows_) {
      const int64_t count = std::min(streamed_rows_, plan_.after.rows - first);
      out_.Resize(count * row_bytes_);
      for (int64_t row = first; row < first + count; ++row) {
        std::byte* const place = out_.data() + (row - first) * row_bytes_;
        const int64_t source = plan_.SourceOf(row, job_.policy.one_heir);
        if (source >= 0) {
          WS_ASSIGN_OR_RETURN(const std::byte* const original, old_row(source));
          std::memcpy(place, original, row_bytes_);
          continue;
        }
        for (const int64_t piece : PiecesFor(row)) {
          WS_ASSIGN_OR_RETURN(const std::byte* const original,
                              old_row(plan_.before.leading_rows + piece));
          new_rows_.AddPiece(original);
        }
        new_rows_.Make(row, source, {place, row_bytes_});
      }
      if (norms_ != nullptr) norms_->Observe(first, AsBytes(out_), row_bytes_);
      WS_RETURN_IF_ERROR(write_(AsBytes(out_)));
    }
    return absl::OkStatus();
  }

  const AxisRemapping& job_;
  const RowPlan& plan_;
  NewRows new_rows_;
  const ElementSource& read_;
  const ElementSink& write_;
  NormSamples* norms_;
  size_t row_bytes_;
  int64_t streamed_rows_;
  Buffer old_rows_;
  Buffer out_;
};

}  // namespace

absl::Status AxisRemapping::Check() const {
  if (!IsFixedWidth(dtype)) {
    return InvalidArgument("rows of {} cannot be remapped; exclude the tensor", NameOf(dtype));
  }
  if (WidthOf(*this) > kWidestRow) {
    return InvalidArgument("its rows have {} elements, over the limit of {}", WidthOf(*this),
                           kWidestRow);
  }
  WS_RETURN_IF_ERROR(ByteSize(dtype, WidthOf(*this)).status());
  return NewRows::Create(*plan, policy, dtype, WidthOf(*this)).status();
}

absl::Status AxisRemapping::Run(const StoreFolder& scratch, const ElementSource& read,
                                const ElementSink& write, v1::TensorReport* norms) const {
  if (WidthOf(*this) == 0) return absl::OkStatus();
  WS_ASSIGN_OR_RETURN(NewRows new_rows, NewRows::Create(*plan, policy, dtype, WidthOf(*this)));
  std::optional<NormSamples> samples;
  if (norms != nullptr && IsNumeric(dtype)) samples.emplace(*this);
  TableMover mover(*this, std::move(new_rows), read, write, samples ? &*samples : nullptr);
  WS_RETURN_IF_ERROR(mover.MoveAll(scratch));
  if (samples) samples->AddTo(*norms);
  return absl::OkStatus();
}

}  // namespace warmstore
