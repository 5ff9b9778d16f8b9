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

nb::object ToArray(Buffer buffer) {
  if (buffer.size() == 0) return nb::module_::import_("numpy").attr("empty")(0, "uint8");
  auto* owned = new Buffer(std::move(buffer));
  const nb::capsule owner(owned, [](void* held) noexcept { delete static_cast<Buffer*>(held); });
  return nb::cast(nb::ndarray<nb::numpy, uint8_t>(owned->data(), {owned->size()}, owner));
}

}  // namespace warmstore::python
