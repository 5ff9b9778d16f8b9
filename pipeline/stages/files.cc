// Sources that read files.

#include <algorithm>

#include "pipeline/records/file_table.h"
#include "pipeline/site.h"

namespace warmstore::pipeline {
namespace {

using Paths = std::shared_ptr<const std::vector<std::string>>;

// The files that input 0 matches. Constant patterns are expanded once, so that
// every epoch reads the same files, and a saved state can tell if they change.
class Patterns {
 public:
  explicit Patterns(const Site& site) : environment(site.compilation().environment) {
    site.OfDType(0, DType::kString);
    if (environment == nullptr || !site.constant(0)) return;
    known = Expand(*site.constant(0));
    for (const std::string& path : *known)
      site.AddSource(Quoted(path), environment->OpenFile(path).stamp);
  }

  Paths Of(const Dataset& self) const { return known ? known : Expand(self.inputs[0].values); }

  Environment* environment;
  Paths known;

 private:
  Paths Expand(const Array& patterns) const {
    const auto paths = std::make_shared<std::vector<std::string>>();
    for (const std::string_view pattern : patterns.strings())
      std::ranges::move(environment->Glob(pattern), std::back_inserter(*paths));
    return paths;
  }
};

struct Reading {
  bool Next(Element& out) {
    while (file || next_path < paths->size()) {
      const bool is_new = !file;
      if (is_new) Open(next_path++);
      const auto read = [&] {
        if (is_new) format.Begin(*file);
        return format.Next(*file, line, out);
      };
      if (InContext([&] { return Place(); }, read)) return true;
      file.reset();
    }
    return false;
  }

  void Keep(Archive& archive) {
    bool is_open = file != nullptr;
    archive.Number(next_path, paths->size());
    archive.Number(is_open);
    if (!is_open) return;
    archive.Expect(next_path > 0);
    if (archive.restores()) Open(next_path - 1);
    uint64_t stamp = file->file().stamp;
    uint64_t offset = file->offset();
    archive.Number(stamp);
    archive.Number(offset);
    archive.Number(line, INT64_MAX / 2);
    if (stamp != file->file().stamp && context.run->checks_files) {
      Fail(FailedPrecondition("{} has changed since the state was saved", Quoted(file->path())));
    }
    if (archive.restores()) file->Seek(offset);
  }

  void Open(size_t index) {
    holding.Clear();
    holding.Add(2 * FileStream::kReadBytes);
    file = std::make_unique<FileStream>(environment, (*paths)[index], compression);
    line = 0;
  }

  std::string Place() const {
    return line > 0 ? fmt::format("{} at line {}", Quoted(file->path()), line)
                    : fmt::format("{} at offset {}", Quoted(file->path()), file->offset());
  }

  Environment& environment;
  const std::string& compression;
  const RecordFormat& format;
  Paths paths;
  Context context;
  Holding holding{context, Holding::kUnsaved};
  size_t next_path = 0;
  std::unique_ptr<FileStream> file;
  int64_t line = 0;
};

Compiled FileSource(Site& site, const Patterns& patterns, Specs leaves, const Format& format) {
  const std::string compression = site.Text("compression_type");
  if (!compression.empty() && compression != "GZIP" && compression != "ZLIB") {
    Refuse("compression_type is {}, not GZIP, ZLIB or empty", Quoted(compression));
  }
  const auto open = [=](const Dataset& self, Context context) -> Iterator {
    return Reading{*patterns.environment, compression, *format, patterns.Of(self), context};
  };
  const Stage::Indexer index = [=, op = site.op()](const Dataset& self, Context context) {
    return IndexFiles(*patterns.environment, *patterns.Of(self), format, op, context);
  };
  return site.MakeDataset({std::move(leaves)}, open, compression.empty() ? index : nullptr);
}

Specs OneString() { return {{DType::kString, Shape()}}; }

Compiled TextLinesOp(Site& site) {
  return FileSource(site, Patterns(site), OneString(), TextLines());
}

Compiled JsonLinesOp(Site& site) {
  const Features features(site);
  return FileSource(site, Patterns(site), features.SpecsFor({}), JsonLines(features));
}

Compiled TfRecordOp(Site& site) {
  return FileSource(site, Patterns(site), OneString(), TfRecords());
}

size_t Extent(const Site& site, const char* name, int64_t least) {
  const int64_t count = site.Int(name);
  if (count < least || count > static_cast<int64_t>(kMaxArrayBytes / 16)) {
    Refuse("{} is {}, but must be from {} to {}", name, count, least, kMaxArrayBytes / 16);
  }
  return count;
}

Compiled FixedLengthRecordsOp(Site& site) {
  const Format format =
      FixedRecords(Extent(site, "record_bytes", 1), Extent(site, "header_bytes", 0),
                   Extent(site, "footer_bytes", 0));
  return FileSource(site, Patterns(site), OneString(), format);
}

DType TokenDType(const Site& site, const Patterns& patterns) {
  if (site.Int("dtype") != 0) return site.DTypeOf("dtype");
  Environment& environment = site.environment("a token file's dtype");
  std::optional<DType> dtype;
  if (patterns.known && !patterns.known->empty()) {
    FileStream first(environment, patterns.known->front(), site.Text("compression_type"));
    dtype = SkipNpyHeader(first);
  }
  if (!dtype) Refuse("only a .npy file says what its dtype is; give dtype, such as \"uint16\"");
  return *dtype;
}

Compiled TokenFileOp(Site& site) {
  const Patterns patterns(site);
  const DType dtype = TokenDType(site, patterns);
  if (!IsInteger(dtype)) Refuse("tokens are integers, not {}", NameOf(dtype));
  const size_t length = Extent(site, "sequence_length", 1);
  return FileSource(site, patterns, {{dtype, Shape{static_cast<int64_t>(length)}}},
                    TokenSequences(dtype, length, Extent(site, "stride", 1)));
}

// A path becomes a pattern again in the next source, where an existing file matches only itself.
Compiled ListFiles(Site& site) {
  const Patterns patterns(site);
  return site.MakeTable({OneString(), patterns.known ? std::ssize(*patterns.known) : kUnknownCount},
                        [patterns](const Dataset& self, Context) -> Table {
                          const Paths paths = patterns.Of(self);
                          return {std::ssize(*paths), [paths](int64_t i) {
                                    return Element{Array::String((*paths)[i])};
                                  }};
                        });
}

}  // namespace

std::vector<Op> FileOps() {
  return {{"text_lines", TextLinesOp}, {"json_lines", JsonLinesOp},
          {"tfrecord", TfRecordOp},    {"fixed_length_records", FixedLengthRecordsOp},
          {"token_file", TokenFileOp}, {"list_files", ListFiles}};
}

}  // namespace warmstore::pipeline
