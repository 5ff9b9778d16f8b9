// Binds the checking of pipelines, and the receiving of their elements.

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "client/python/native/arrays.h"
#include "client/python/native/calls.h"
#include "client/transport/element_stream.h"
#include "pipeline/pipeline.h"

namespace warmstore::python {
namespace {

// A smaller array is copied, so that keeping it does not keep its whole message.
constexpr size_t kSmallestShared = size_t{256} << 10;

std::string_view ViewOf(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
nb::bytes ToPython(std::string_view bytes) { return nb::bytes(bytes.data(), bytes.size()); }

nb::bytes Describe(const nb::bytes& graph) {
  const std::string_view view = ViewOf(graph);
  return ToPython(
      ValueOrRaise(WithoutGil([&] { return pipeline::Pipeline::Create(view, {}); }))->Describe());
}

nb::list StoredPartsOf(const std::string& name, const nb::bytes& state) {
  nb::list parts;
  for (const auto& [part, contents] : ValueOrRaise(StoredParts(name, ViewOf(state))))
    parts.append(nb::make_tuple(part, ToPython(contents)));
  return parts;
}

class Elements {
 public:
  Elements(nb::handle connection, nb::object pipeline, const PythonRequest& origin,
           const nb::list& states)
      : borrowed_(std::move(pipeline)), states_(states) {
    Request from = origin.request;
    std::vector<std::string_view> views;
    for (const nb::handle state : states) views.push_back(ViewOf(nb::cast<nb::bytes>(state)));
    ElementStream::AddStates(views, from);
    const Request& request = nb::cast<const PythonRequest&>(borrowed_).request;
    stream_ = ValueOrRaise(WithoutGil(
        [&, open = ConnectionOf(connection)] { return ElementStream::Open(open, request, from); }));
  }

  // `dtypes` has NumPy's dtype for each array, or None for strings.
  nb::object Next(const nb::list& dtypes) {
    if (!ValueOrRaise(stream_->IsReady() ? stream_->Next()
                                         : WithoutGil([&] { return stream_->Next(); })))
      return nb::none();
    nb::list arrays;
    for (const ElementChunk::Array& array : stream_->arrays()) {
      const nb::object dtype = dtypes[arrays.size()];
      arrays.append(dtype.is_none() ? Strings(array) : Numbers(array, dtype));
    }
    return arrays;
  }

  ElementStream& stream() const { return *stream_; }

 private:
  static nb::object ShapeOf(const ElementChunk::Array& array) {
    nb::object shape = nb::steal(PyTuple_New(std::ssize(array.shape)));
    for (Py_ssize_t axis = 0; axis < std::ssize(array.shape); ++axis)
      PyTuple_SET_ITEM(shape.ptr(), axis, PyLong_FromLongLong(array.shape[axis]));
    return shape;
  }

  nb::object Numbers(const ElementChunk::Array& array, nb::handle dtype) const {
    const nb::object shape = ShapeOf(array);
    if (array.bytes.size() >= kSmallestShared) {
      using Held = std::shared_ptr<const ElementChunk>;
      const nb::capsule owner(new Held(stream_->chunk()),
                              [](void* held) noexcept { delete static_cast<Held*>(held); });
      return ndarray_(shape, dtype,
                      nb::ndarray<nb::numpy, uint8_t>(const_cast<std::byte*>(array.bytes.data()),
                                                      {array.bytes.size()}, owner));
    }
    nb::object result = empty_(shape, dtype);
    const Borrowed room(result, /*writable=*/true);
    if (room.bytes().size() != array.bytes.size())
      RaiseIfError(Internal("the server sent an array of the wrong size"));
    CopyBytes(array.bytes, room.bytes().data());
    return array.shape.empty() ? result[shape] : result;
  }

  nb::object Strings(const ElementChunk::Array& array) const {
    if (array.shape.empty()) return ToPython(AsText(array.bytes).substr(sizeof(uint64_t)));
    const int64_t count = NumElements({array.shape.begin(), array.shape.end()});
    const nb::object result = empty_(count, "O");
    result[nb::ellipsis()] = UnpackStrings(ValueOrRaise(StringColumn::Decode(array.bytes, count)));
    return result.attr("reshape")(ShapeOf(array));
  }

  nb::object empty_ = nb::module_::import_("numpy").attr("empty");
  nb::object ndarray_ = nb::module_::import_("numpy").attr("ndarray");
  nb::object borrowed_;
  nb::object states_;
  ElementStream::Pointer stream_;
};

}  // namespace

void DefineDatasets(nb::module_& module) {
  module.def("describe_pipeline", Describe);
  module.def("stored_parts", StoredPartsOf);

  nb::class_<IteratorMark>(module, "Mark").def("state", [](const IteratorMark& mark) {
    return ToPython(mark.State());
  });

  nb::class_<Elements>(module, "Elements")
      .def(nb::init<nb::handle, nb::object, const PythonRequest&, const nb::list&>())
      .def("next", &Elements::Next)
      .def("opening", [](const Elements& self) { return ToPython(self.stream().opening()); })
      .def("times", [](const Elements& self) { return ToPython(self.stream().times()); })
      .def("global_rows", [](const Elements& self) { return self.stream().global_rows(); })
      .def("mark", [](const Elements& self) { return IteratorMark(self.stream().mark()); })
      .def("close", [](const Elements& self) { WithoutGil([&] { self.stream().Close(); }); });
}

}  // namespace warmstore::python
