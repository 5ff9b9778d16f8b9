#include "client/python/native/arrays.h"

#include <algorithm>
#include <deque>
#include <vector>

#include "tensor/cache.h"
#include "tensor/dtype.h"
#include "tensor/errors.h"
#include "tensor/missing_cells.h"
#include "tensor/parallel.h"

namespace warmstore::python {
namespace {

nb::list DescribeDTypes() {
  nb::list table;
  for (const DTypeTraits& traits : AllDTypes()) {
    table.append(nb::make_tuple(static_cast<int>(traits.dtype),
                                nb::str(traits.name.data(), traits.name.size()), traits.bits));
  }
  return table;
}

nb::object EncodeStrings(nb::handle items) {
  const StringColumn strings = PackStrings(items);
  Buffer encoding;
  encoding.Append(AsBytes(strings.ends()));
  encoding.Append(strings.bytes());
  return ToArray(std::move(encoding));
}

nb::list DecodeStrings(nb::handle encoding, size_t count) {
  return UnpackStrings(ValueOrRaise(StringColumn::Decode(Borrowed(encoding).bytes(), count)));
}

void FillMissingCells(nb::handle matrix, int dtype, int64_t width, nb::handle row_remapping,
                      nb::handle col_remapping, nb::handle values) {
  const Borrowed target(matrix, /*writable=*/true);
  const Borrowed rows(row_remapping);
  const Borrowed columns(col_remapping);
  const Borrowed source(values);
  RaiseIfError(WithoutGil([&] {
    return MissingCells(rows.As<int64_t>(), columns.As<int64_t>(), width)
        .Fill(source.bytes(), static_cast<DType>(dtype), target.bytes());
  }));
}

// Copies them end to end, on every core.
void Concatenate(const nb::list& sources, nb::handle target) {
  std::deque<Borrowed> borrowed;
  std::vector<size_t> starts = {0};
  for (const nb::handle source : sources)
    starts.push_back(starts.back() + borrowed.emplace_back(source).bytes().size());
  const Borrowed room(target, /*writable=*/true);
  if (starts.back() != room.bytes().size()) RaiseIfError(Internal("a snapshot has the wrong size"));
  WithoutGil([&] {
    ParallelFor(starts.back(), size_t{4} << 20, [&](size_t begin, size_t end) {
      const UncachedCopier copier;
      for (auto i = std::ranges::upper_bound(starts, begin) - starts.begin() - 1; begin < end;
           ++i) {
        const Bytes part =
            borrowed[i].bytes().subspan(begin - starts[i], std::min(end, starts[i + 1]) - begin);
        UncachedCopier::Copy(part, room.bytes().data() + begin);
        begin += part.size();
      }
    });
  });
}

}  // namespace

StringColumn PackStrings(nb::handle items) {
  StringColumn strings;
  for (const nb::handle item : items) {
    Py_ssize_t size = 0;
    const char* text = nullptr;
    if (PyBytes_Check(item.ptr())) {
      text = PyBytes_AS_STRING(item.ptr());
      size = PyBytes_GET_SIZE(item.ptr());
    } else if (PyUnicode_Check(item.ptr())) {
      text = PyUnicode_AsUTF8AndSize(item.ptr(), &size);
      if (text == nullptr) throw nb::python_error();
    } else {
      RaiseIfError(InvalidArgument("item {} is of type {}, where str or bytes is needed",
                                   strings.size(), nb::inst_name(item).c_str()));
    }
    strings.Append({text, static_cast<size_t>(size)});
  }
  return strings;
}

nb::list UnpackStrings(const StringColumn& strings) {
  nb::list items;
  for (size_t i = 0; i < strings.size(); ++i) {
    items.append(nb::bytes(strings[i].data(), strings[i].size()));
  }
  return items;
}

void DefineArrays(nb::module_& module) {
  module.def("describe_dtypes", DescribeDTypes);
  module.def("allocate", [](size_t size) { return ToArray(Buffer(size)); });
  module.def("concatenate", Concatenate);
  module.def("encode_strings", EncodeStrings);
  module.def("decode_strings", DecodeStrings);
  module.def("fill_missing_cells", FillMissingCells);
}

}  // namespace warmstore::python
