#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>

#include "client/formats/model_vocabulary.h"
#include "client/formats/vocabulary_file.h"
#include "client/python/native/arrays.h"
#include "tensor/vocabulary.h"

namespace warmstore::python {
namespace {

Vocabulary ReadFile(const std::filesystem::path& path, const std::string& format, bool for_model) {
  const auto read = for_model ? ReadModelVocabulary : ReadVocabularyFile;
  return ValueOrRaise(WithoutGil([&] { return read(path, format); }));
}

nb::object ListTokens(const Vocabulary& vocabulary) {
  if (vocabulary.ids().empty()) return UnpackStrings(vocabulary.text);
  Buffer ids;
  ids.Append(AsBytes(vocabulary.ids()));
  return ToArray(std::move(ids)).attr("view")("int64");
}

}  // namespace

void DefineVocabularies(nb::module_& module) {
  nb::class_<Vocabulary>(module, "Tokens")
      .def_static("read", ReadFile)
      .def_static("of_text", [](nb::handle items) { return Vocabulary{PackStrings(items)}; })
      .def_static("of_ids",
                  [](nb::handle ids) { return Vocabulary::OfIds(Borrowed(ids).As<int64_t>()); })
      .def("as_decimal_ids",
           [](const Vocabulary& self) { return ValueOrRaise(ParseDecimalIds(self.text)); })
      .def("to_python", ListTokens)
      .def("__len__", &Vocabulary::size);
}

}  // namespace warmstore::python
