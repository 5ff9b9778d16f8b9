// warmstore._native. Its types are in _native.pyi.

#include "client/python/native/interpreter.h"

NB_MODULE(_native, module) {
  // A client that is still open at exit is no fault of the user's.
  nanobind::set_leak_warnings(false);
  module.attr("VERSION") = WARMSTORE_VERSION;
  warmstore::python::DefineArrays(module);
  warmstore::python::DefineVocabularies(module);
  warmstore::python::DefineCalls(module);
  warmstore::python::DefineDatasets(module);
}
