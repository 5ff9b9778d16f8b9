#pragma once

#include <deque>
#include <vector>

#include "client/python/native/interpreter.h"
#include "client/transport/connection.h"

namespace warmstore::python {

// A request, and the Python objects that it borrows.
struct PythonRequest {
  void AddMessage(const nb::bytes& message);
  void AddArray(std::vector<int> field_path, nb::handle contents);
  void AddVocabulary(const std::vector<int>& field_path, nb::handle tokens);
  void AddPayloads(const nb::list& payloads);

  nb::handle Keep(nb::handle object) { return objects.emplace_back(nb::borrow(object)); }

  Request request;
  std::deque<Borrowed> memory;
  std::vector<nb::object> objects;
};

// Of a _native.Connection. Raises if it is closed.
std::shared_ptr<Connection> ConnectionOf(nb::handle connection);

}  // namespace warmstore::python

// nanobind would otherwise believe std::deque's claim to be copyable.
template <>
struct nanobind::detail::is_copy_constructible<warmstore::python::PythonRequest> : std::false_type {
};
