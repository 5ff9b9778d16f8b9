#include "client/python/native/interpreter.h"

#include <nanobind/ndarray.h>
#include <unistd.h>

#include <memory>

#include "tensor/errors.h"

namespace warmstore::python {

void RaiseIfError(const absl::Status& status) {
  if (PyErr_Occurred() == nullptr) {
    if (status.ok()) return;
    const std::string message = MessageOf(status);
    const nb::object error = nb::module_::import_("warmstore._errors")
                                 .attr("error_for")(static_cast<int>(status.code()),
                                                    nb::bytes(message.data(), message.size()));
    PyErr_SetObject(error.type().ptr(), error.ptr());
  }
  throw nb::python_error();
}

void Reenter(PyThreadState* thread) {
  try {
    PyEval_RestoreThread(thread);
  } catch (...) {
    // Python is ending this thread by unwinding it, which would abort the process.
    while (true) pause();
  }
}

bool IsInterrupted() {
  // Only the main thread runs signal handlers.
  return gettid() == getpid() && !WithGil(PyErr_CheckSignals);
}

Borrowed::Borrowed(nb::handle object, bool writable) {
  const int flags = writable ? PyBUF_WRITABLE : PyBUF_SIMPLE;
  if (PyObject_CheckBuffer(object.ptr()) != 0) {
    if (PyObject_GetBuffer(object.ptr(), &view_, flags) != 0) throw nb::python_error();
    return;
  }
  // A NumPy view of a tensor takes several times as long to make.
  static const nb::handle address_name = PyUnicode_InternFromString("data_ptr");
  static const nb::handle size_name = PyUnicode_InternFromString("nbytes");
  void* const address = PyLong_AsVoidPtr(object.attr(address_name)().ptr());
  const auto size = nb::cast<Py_ssize_t>(object.attr(size_name));
  if (address == nullptr && size > 0) RaiseIfError(InvalidArgument("a tensor has no memory"));
  PyBuffer_FillInfo(&view_, object.ptr(), address, size, /*readonly=*/0, flags);
}

nb::object ToArray(Buffer buffer) {
  if (buffer.size() == 0) return nb::module_::import_("numpy").attr("empty")(0, "uint8");
  auto* owned = new Buffer(std::move(buffer));
  const nb::capsule owner(owned, [](void* held) noexcept { delete static_cast<Buffer*>(held); });
  return nb::cast(nb::ndarray<nb::numpy, uint8_t>(owned->data(), {owned->size()}, owner));
}

}  // namespace warmstore::python
