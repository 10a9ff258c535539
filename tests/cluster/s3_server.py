"""moto's S3 server on loopback, in a process of its own. It can go away and come back with its objects."""

import logging
import re
import threading
import uuid
from contextlib import contextmanager

from tests.cluster.sidecar import Sidecar, serve
from tests.ray_head import free_port

BUCKET = "newsroom"
ERROR_CODES = {403: "AccessDenied", 503: "SlowDown"}


class S3Server:
    def __enter__(self):
        self._port = free_port()
        # All that a client could otherwise ask a metadata address or AWS for.
        self.environment = {
            "AWS_EC2_METADATA_DISABLED": "true",
            **dict.fromkeys(("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"), f"http://127.0.0.1:{self._port}"),
            **dict.fromkeys(("AWS_REGION", "AWS_DEFAULT_REGION"), "us-east-1"),
            **dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "only-for-tests"),
        }
        self._served = Sidecar(__name__, self.environment)
        self._served.call("open", self._port)
        return self

    def __exit__(self, *_):
        self._served.close()

    def new_folder(self):
        return f"s3://{BUCKET}/{uuid.uuid4().hex[:8]}"

    @contextmanager
    def away(self):
        """Its port refuses connections."""
        self._served.call("close")
        try:
            yield
        finally:
            self._served.call("open", self._port)

    @contextmanager
    def failing(self, status, requests):
        """Answers with an error wherever the regular expression is found in `METHOD /bucket/key`."""
        self._served.call("fail", status, requests)
        try:
            yield
        finally:
            self._served.call("fail", None, None)

    def requests(self):
        """Those since the last call."""
        return self._served.call("requests")


class _Served:
    def __init__(self):
        from moto.server import create_backend_app

        self._app = create_backend_app("s3")
        self._app.test_client().put(f"/{BUCKET}")
        self._seen, self._fault = [], (None, None)

    def __call__(self, environ, start_response):
        from werkzeug import Request, Response

        request = f"{environ['REQUEST_METHOD']} {environ['PATH_INFO']}"
        self._seen.append(request)
        status, failing = self._fault
        if not (status and re.search(failing, request)):
            return self._app(environ, start_response)
        Request(environ).get_data()
        body = f"<Error><Code>{ERROR_CODES[status]}</Code><Message>As the test asked</Message></Error>"
        return Response(body, status, content_type="application/xml")(environ, start_response)

    def open(self, port):
        from werkzeug.serving import make_server

        self._server = make_server("127.0.0.1", port, self, threaded=True)
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def fail(self, status, requests):
        self._fault = (status, requests)

    def requests(self):
        seen, self._seen = self._seen, []
        return seen


if __name__ == "__main__":
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    serve(_Served())
