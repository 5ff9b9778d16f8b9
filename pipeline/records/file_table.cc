#include "pipeline/records/file_table.h"

#include <algorithm>

namespace warmstore::pipeline {
namespace {

constexpr size_t kMaxOpenFiles = 1024;

class FileTable {
 public:
  FileTable(Environment& environment, Format format, Context context)
      : environment_(environment),
        format_(std::move(format)),
        context_(context),
        holding_(context, Holding::kUnsaved) {}

  int64_t size() const { return parts_.empty() ? 0 : parts_.back().end; }

  void Add(const std::string& path, const std::string& format_name) {
    if (FileStream::IsCompressed(path, ""))
      Refuse("it is compressed, and so can only be read in order");
    FileStream file(environment_, path, "");
    format_->Begin(file);
    Part part{path, file.file().stamp, size(), size(), file.offset()};
    if (const auto grid = format_->GridOf(file.file().size - file.offset())) {
      part.stride = grid->stride;
      part.end += grid->count;
    } else {
      const uint64_t key = Digest(Digest(part.stamp, AsBytes(path)), AsBytes(format_name));
      part.offsets = environment_.FindOffsets(key, [&] { return ScanOffsets(file); });
      holding_.Add(AsBytes(*part.offsets).size());
      part.end += std::ssize(*part.offsets) - 1;
    }
    parts_.push_back(std::move(part));
  }

  Element At(int64_t index) {
    const auto part = std::ranges::upper_bound(parts_, index, {}, &Part::end);
    const int64_t record = index - part->begin;
    const uint64_t offset =
        part->offsets ? (*part->offsets)[record] : part->first_offset + record * part->stride;
    return InContext(
        [&] { return fmt::format("{} at offset {}", Quoted(part->path), offset); },
        [&] {
          FileStream& file = Open(part - parts_.begin());
          file.Seek(offset, part->offsets ? (*part->offsets)[record + 1] - offset : part->stride);
          Element element;
          int64_t line = 0;
          if (!format_->Next(file, line, element)) Changed();
          return element;
        });
  }

 private:
  struct Part {
    std::string path;
    uint64_t stamp;
    int64_t begin;
    int64_t end;
    uint64_t first_offset;
    uint64_t stride = 0;
    std::shared_ptr<const Offsets> offsets;  // Ends with the last record's end.
  };

  [[noreturn]] static void Changed() {
    Fail(FailedPrecondition("the file has changed while it is being read"));
  }

  Offsets ScanOffsets(FileStream& file) const {
    Holding scanned(context_, Holding::kUnsaved);
    Offsets offsets = {file.offset()};
    Element element;
    int64_t line = 0;
    const auto place = [&] { return fmt::format("offset {}", offsets.back()); };
    while (InContext(place, [&] { return format_->Next(file, line, element); })) {
      context_.run->CheckNotCancelled();
      scanned.Add(sizeof(uint64_t));
      offsets.push_back(file.offset());
    }
    return offsets;
  }

  FileStream& Open(size_t number) {
    open_.resize(std::min(parts_.size(), kMaxOpenFiles));
    auto& [held, file] = open_[number % kMaxOpenFiles];
    if (file && held == number) return *file;
    file = std::make_unique<FileStream>(environment_, parts_[number].path, "");
    held = number;
    if (file->file().stamp != parts_[number].stamp) Changed();
    return *file;
  }

  Environment& environment_;
  Format format_;
  Context context_;
  Holding holding_;
  std::vector<Part> parts_;
  std::vector<std::pair<size_t, std::unique_ptr<FileStream>>> open_;
};

}  // namespace

Table IndexFiles(Environment& environment, const std::vector<std::string>& paths,
                 const Format& format, const std::string& format_name, Context context) {
  const auto table = std::make_shared<FileTable>(environment, format, context);
  for (const std::string& path : paths) {
    InContext([&] { return Quoted(path); }, [&] { table->Add(path, format_name); });
  }
  return {table->size(), [table](int64_t index) { return table->At(index); }};
}

}  // namespace warmstore::pipeline
