#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "client/formats/model_folder.h"
#include "client/python/native/arrays.h"
#include "tensor/vocabulary.h"

namespace warmstore::python {
namespace {

nb::list ReadFiles(const std::vector<std::pair<std::filesystem::path, std::string>>& paths,
                   bool for_model) {
  std::vector<VocabularyPath> files;
  for (const auto& [path, format] : paths) files.push_back({path, format, for_model});
  nb::list vocabularies;
  for (Vocabulary& read : ValueOrRaise(WithoutGil([&] { return ReadVocabularies(files); }))) {
    vocabularies.append(std::move(read));
  }
  return vocabularies;
}

nb::tuple ReadAssets(const std::filesystem::path& model, const std::string& vocabulary) {
  ModelAssets assets =
      ValueOrRaise(WithoutGil([&] { return ReadModelAssets(model, {vocabulary}); }));
  nb::dict files;
  for (const auto& [name, contents] : assets.files) {
    files[name.c_str()] = nb::bytes(contents.data(), contents.size());
  }
  return nb::make_tuple(assets.vocabulary ? nb::cast(*std::move(assets.vocabulary)) : nb::none(),
                        files);
}

nb::object ListTokens(const Vocabulary& vocabulary) {
  if (vocabulary.ids().empty()) return UnpackStrings(vocabulary.text);
  Buffer ids;
  ids.Append(AsBytes(vocabulary.ids()));
  return ToArray(std::move(ids)).attr("view")("int64");
}

}  // namespace

void DefineVocabularies(nb::module_& module) {
  module.def("read_model_assets", ReadAssets);
  module.def("read_tokens", ReadFiles);
  nb::class_<Vocabulary>(module, "Tokens")
      .def_static("of_text", [](nb::handle items) { return Vocabulary{PackStrings(items)}; })
      .def_static("of_ids",
                  [](nb::handle ids) { return Vocabulary::OfIds(Borrowed(ids).As<int64_t>()); })
      .def("as_decimal_ids",
           [](const Vocabulary& self) { return ValueOrRaise(ParseDecimalIds(self.text)); })
      .def("to_python", ListTokens)
      .def("__len__", &Vocabulary::size);
}

}  // namespace warmstore::python
