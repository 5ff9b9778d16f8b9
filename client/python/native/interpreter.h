// What native code needs from the interpreter: memory, errors and the GIL.
#pragma once

#include <nanobind/nanobind.h>

#include <utility>

#include "absl/status/statusor.h"
#include "tensor/buffer.h"
#include "tensor/bytes.h"

namespace warmstore::python {

namespace nb = nanobind;

void DefineArrays(nb::module_& module);
void DefineCalls(nb::module_& module);
void DefineDatasets(nb::module_& module);
void DefineVocabularies(nb::module_& module);

// Raises the ws.Error for `status`, or the exception that interrupted the call.
void RaiseIfError(const absl::Status& status);

template <typename T>
T ValueOrRaise(absl::StatusOr<T> result) {
  RaiseIfError(result.status());
  return *std::move(result);
}

// Takes the GIL back. A daemon thread that outlives the interpreter sleeps here.
void Reenter(PyThreadState* thread);

// Lets other Python threads run during `work`.
template <typename Work>
auto WithoutGil(const Work& work) {
  struct Absence {
    PyThreadState* thread = PyEval_SaveThread();
    ~Absence() { Reenter(thread); }
  } const absence;
  return work();
}

// Runs Python code from inside WithoutGil. If it raises, returns false and leaves
// the exception for RaiseIfError.
template <typename Work>
bool WithGil(const Work& work) {
  struct Presence {
    Presence() { Reenter(PyGILState_GetThisThreadState()); }
    ~Presence() { PyEval_SaveThread(); }
  } const presence;
  if (PyErr_Occurred() != nullptr) return false;
  try {
    work();
  } catch (nb::python_error& error) {
    error.restore();
  }
  return PyErr_Occurred() == nullptr;
}

// Runs signal handlers from inside WithoutGil, and says whether one raised.
bool IsInterrupted();

// The memory of a C-contiguous array, bytes-like object or PyTorch tensor on the
// CPU, which it keeps alive. Make and destroy it with the GIL.
class Borrowed {
 public:
  explicit Borrowed(nb::handle object, bool writable = false);
  Borrowed(const Borrowed&) = delete;
  Borrowed& operator=(const Borrowed&) = delete;
  ~Borrowed() { PyBuffer_Release(&view_); }

  MutableBytes bytes() const {
    return {static_cast<std::byte*>(view_.buf), static_cast<size_t>(view_.len)};
  }
  template <typename T>
  std::span<const T> As() const {
    return {static_cast<const T*>(view_.buf), bytes().size() / sizeof(T)};
  }

 private:
  Py_buffer view_{};
};

// A uint8 NumPy array that takes the buffer over.
nb::object ToArray(Buffer buffer);

}  // namespace warmstore::python
