"""A loopback proxy before an S3 service, which counts and can misbehave."""

import http.client
import http.server
import threading

HOP_HEADERS = {"connection", "content-length", "transfer-encoding"}


def error(status, code):
    return status, [], f"<Error><Code>{code}</Code><Message>as arranged</Message></Error>".encode()


class S3Proxy:
    """Calls `handle(request, forward)`, which gives (status, headers, body), or None to hang up."""

    def __init__(self, url):
        self.handle = lambda request, forward: forward()
        self.requests, self.bytes_fetched = [], 0
        proxy, lock = self, threading.Lock()

        class Handler(http.server.BaseHTTPRequestHandler):
            protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

            def forward(self):
                connection = http.client.HTTPConnection(url.removeprefix("http://"))
                connection.request(self.command, self.path, self.body, dict(self.headers))
                reply = connection.getresponse()
                answer = reply.status, reply.getheaders(), reply.read()
                connection.close()
                return answer

            def serve(self):
                self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                proxy.requests.append((self.command, self.path))
                answer = proxy.handle(self, self.forward)
                if answer is None:
                    self.close_connection = True
                    return
                status, headers, body = answer
                with lock:
                    proxy.bytes_fetched += len(body)
                self.send_response_only(status)
                for name, value in headers:
                    if name.lower() not in HOP_HEADERS:
                        self.send_header(name, value)
                is_head = self.command == "HEAD"
                length = dict(headers).get("Content-Length", 0) if is_head else len(body)
                self.send_header("Content-Length", length)
                self.end_headers()
                self.wfile.write(b"" if is_head else body)

            do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

        class Listener(http.server.ThreadingHTTPServer):
            request_queue_size = 128

            def handle_error(self, *arguments):
                """A replica that is killed cuts its connections."""

        self._server = Listener(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()
