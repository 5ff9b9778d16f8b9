// Files of lines.

#include "pipeline/records/record_format.h"

namespace warmstore::pipeline {
namespace {

class Lines : public RecordFormat {
 public:
  void Begin(FileStream& file) const override {
    const std::string_view start = file.Peek(3);
    if (start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF"))
      Refuse("the file is UTF-16; save it as UTF-8");
    if (start.starts_with("\x1F\x8B"))
      Refuse("the file is compressed; set compression_type to GZIP");
    if (start.starts_with("\xEF\xBB\xBF")) file.Skip(3);
  }

  bool Next(FileStream& file, int64_t& line, Element& out) const override {
    const std::optional<std::string_view> text = NextLine(file, line);
    if (text) out = {Array::String(*text)};
    return text.has_value();
  }

 protected:
  // Valid until the next call.
  static std::optional<std::string_view> NextLine(FileStream& file, int64_t& line) {
    ++line;
    std::string_view text = file.Peek(1);
    if (text.empty()) return std::nullopt;
    size_t end = text.find('\n');
    for (size_t searched = 0; end == std::string_view::npos && searched < text.size();) {
      searched = text.size();
      text = file.Peek(searched + 1);
      end = text.find('\n', searched);
    }
    const bool is_whole_file = end == std::string_view::npos && line == 1 && file.offset() <= 3;
    if (is_whole_file && text.find('\r') < text.size() - 1)
      Refuse("the file's lines end in CR alone; save it with LF or CRLF");
    file.Skip(end == std::string_view::npos ? text.size() : end + 1);
    text = text.substr(0, end);
    return text.substr(0, text.find_last_not_of('\r') + 1);
  }
};

class JsonObjects final : public Lines {
 public:
  explicit JsonObjects(Features features) : features_(std::move(features)) {}

  bool Next(FileStream& file, int64_t& line, Element& out) const override {
    while (const std::optional<std::string_view> text = NextLine(file, line)) {
      if (text->find_first_not_of(" \t") == std::string_view::npos) continue;
      out.assign(features_.list().size(), {});
      features_.Parse(Array::String(*text), ReadJsonObject, out.data());
      return true;
    }
    return false;
  }

 private:
  Features features_;
};

}  // namespace

Format TextLines() { return std::make_shared<Lines>(); }
Format JsonLines(Features features) { return std::make_shared<JsonObjects>(std::move(features)); }

}  // namespace warmstore::pipeline
