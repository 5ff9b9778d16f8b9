// Converts between Python's strings and packed ones.
#pragma once

#include "client/python/native/interpreter.h"
#include "tensor/string_column.h"

namespace warmstore::python {

// Takes an iterable of str, which become UTF-8, and bytes.
StringColumn PackStrings(nb::handle items);
nb::list UnpackStrings(const StringColumn& strings);

}  // namespace warmstore::python
