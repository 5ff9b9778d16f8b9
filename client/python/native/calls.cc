// Binds client/transport.

#include "client/python/native/calls.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "tensor/errors.h"

namespace warmstore::python {
namespace {

// Sends what `produce()` returns, so that only one such copy exists at a time.
absl::Status SendProduced(nb::handle produce, ByteSink& sink) {
  std::optional<Borrowed> contents;
  if (!WithGil([&] { contents.emplace(produce()); })) return Cancelled("interrupted");
  const absl::Status status = sink.Append(contents->bytes());
  return WithGil([&] { contents.reset(); }) ? status : Cancelled("interrupted");
}

// A reply, and the memory that it fills.
struct PythonReply {
  void AddTargets(const nb::list& targets) {
    for (const nb::handle target : targets) {
      if (target.is_none()) {
        reply.AddTarget(buffers.emplace_back());
      } else {
        reply.AddTarget(memory.emplace_back(target, /*writable=*/true).bytes());
      }
    }
  }

  void Divert(int field) { reply.Divert(field, buffers.emplace_back()); }

  nb::list TakeBuffers() {
    nb::list arrays;
    for (Buffer& buffer : buffers) arrays.append(ToArray(std::move(buffer)));
    return arrays;
  }

  Reply reply;
  std::deque<Borrowed> memory;
  std::deque<Buffer> buffers;
};

nb::bytes FieldsOf(const PythonReply& reply) {
  return nb::bytes(reply.reply.fields().data(), reply.reply.fields().size());
}

void Send(OpenCall& call, const PythonRequest& request) {
  RaiseIfError(WithoutGil([&] { return call.Send(request.request); }));
}

nb::bytes Finish(OpenCall& call, PythonReply& reply) {
  RaiseIfError(WithoutGil([&] { return call.Finish(reply.reply); }));
  return FieldsOf(reply);
}

class PythonConnection {
 public:
  static PythonConnection Connect(const std::string& address, const std::string& token,
                                  std::optional<double> timeout, const std::string& ca,
                                  const std::string& cert, const std::string& key) {
    ConnectOptions options = OptionsWith(timeout);
    if (!(ca + cert + key).empty()) options.tls = {ca, cert, key};
    options.address = address;
    options.token = token;
    return PythonConnection(ValueOrRaise(WithoutGil([&] { return Connection::Connect(options); })));
  }

  static PythonConnection Open(const std::filesystem::path& store,
                               const std::filesystem::path& program, std::optional<double> timeout,
                               const std::filesystem::path& data_root) {
    ConnectOptions options = OptionsWith(timeout);
    options.data_root = data_root;
    return PythonConnection(
        ValueOrRaise(WithoutGil([&] { return Connection::Open(store, program, options); })));
  }

  nb::bytes Call(const std::string& method, const PythonRequest& request, PythonReply& reply) {
    const std::shared_ptr<Connection> connection = Get();
    RaiseIfError(
        WithoutGil([&] { return connection->Call(method, request.request, reply.reply); }));
    return FieldsOf(reply);
  }

  OpenCall Begin(const std::string& method, const PythonRequest& first,
                 const nb::bytes& question) const {
    const std::string message(question.c_str(), question.size());
    const std::shared_ptr<Connection> connection = Get();
    return ValueOrRaise(
        WithoutGil([&] { return connection->Begin(method, first.request, message); }));
  }

  // Calls that are under way on other threads still finish.
  void Close() {
    std::shared_ptr<Connection> closing = std::move(connection_);
    WithoutGil([&] { closing.reset(); });
  }

  std::shared_ptr<Connection> Get() const {
    if (!connection_) RaiseIfError(FailedPrecondition("the client is closed"));
    return connection_;
  }

 private:
  explicit PythonConnection(std::shared_ptr<Connection> connection)
      : connection_(std::move(connection)) {}

  static ConnectOptions OptionsWith(std::optional<double> timeout) {
    ConnectOptions options{.interrupted = IsInterrupted};
    if (timeout) options.timeout.emplace(*timeout);
    return options;
  }

  std::shared_ptr<Connection> connection_;
};

}  // namespace
}  // namespace warmstore::python

// As for PythonRequest.
template <>
struct nanobind::detail::is_copy_constructible<warmstore::python::PythonReply> : std::false_type {};

namespace warmstore::python {

void PythonRequest::AddMessage(const nb::bytes& message) {
  request.AddMessage({message.c_str(), message.size()});
}

void PythonRequest::AddArray(std::vector<int> field_path, nb::handle contents) {
  request.AddArray(std::move(field_path), memory.emplace_back(contents).bytes());
}

void PythonRequest::AddVocabulary(const std::vector<int>& field_path, nb::handle tokens) {
  request.AddVocabulary(field_path, nb::cast<const Vocabulary&>(Keep(tokens)));
}

void PythonRequest::AddPayloads(const nb::list& payloads) {
  for (const nb::handle payload : payloads) {
    if (PyCallable_Check(payload.ptr()) != 0) {
      request.AddPayload(
          [produce = Keep(payload)](ByteSink& sink) { return SendProduced(produce, sink); });
    } else {
      request.AddPayload([bytes = memory.emplace_back(payload).bytes()](ByteSink& sink) {
        return sink.Append(bytes);
      });
    }
  }
}

std::shared_ptr<Connection> ConnectionOf(nb::handle connection) {
  return nb::cast<const PythonConnection&>(connection).Get();
}

void DefineCalls(nb::module_& module) {
  nb::class_<PythonRequest>(module, "Request")
      .def(nb::init<>())
      .def("set_group",
           [](PythonRequest& self, const std::string& group) { self.request.set_group(group); })
      .def("add_message", &PythonRequest::AddMessage)
      .def("add_array", &PythonRequest::AddArray)
      .def("add_vocabulary", &PythonRequest::AddVocabulary)
      .def("add_payloads", &PythonRequest::AddPayloads);

  nb::class_<PythonReply>(module, "Reply")
      .def(nb::init<>())
      .def("add_targets", &PythonReply::AddTargets)
      .def("divert", &PythonReply::Divert)
      .def("take_buffers", &PythonReply::TakeBuffers);

  nb::class_<OpenCall>(module, "OpenCall").def("send", Send).def("finish", Finish);

  nb::class_<PythonConnection>(module, "Connection")
      .def_static("connect", PythonConnection::Connect, nb::arg(), nb::arg(), nb::arg().none(),
                  nb::arg(), nb::arg(), nb::arg())
      .def_static("open", PythonConnection::Open, nb::arg(), nb::arg(), nb::arg().none(), nb::arg())
      .def("call", &PythonConnection::Call)
      .def("begin", &PythonConnection::Begin)
      .def("close", &PythonConnection::Close)
      .def("as_variables", [](const PythonConnection& self) { return self.Get()->AsVariables(); });
}

}  // namespace warmstore::python
