"""Git repositories over HTTP on loopback, served by git's own backend, behind a password."""

import base64
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class GitServer(ThreadingHTTPServer):
    """Serves each repository under `root`. `credentials` are "user:password"."""

    def __init__(self, root, credentials):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root = root
        self.authorization = f"Basic {base64.b64encode(credentials.encode()).decode()}"
        self.faults = []
        """The statuses with which to meet the next requests."""
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def url(self, repository, login=""):
        return f"http://{login and login + '@'}127.0.0.1:{self.server_port}/{repository}"

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        if self.server.faults:
            self._reply(self.server.faults.pop(0), {})
        elif self.headers["Authorization"] != self.server.authorization:
            self._reply(401, {"WWW-Authenticate": 'Basic realm="git"'})
        else:
            head, _, answer = self._ask_git(body).partition(b"\r\n\r\n")
            headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
            self._reply(int(headers.pop("Status", "200")[:3]), headers, answer)

    do_POST = do_GET

    def _ask_git(self, body):
        path, _, query = self.path.partition("?")
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        return subprocess.run(["git", "http-backend"], input=body, env=variables, capture_output=True).stdout

    def _reply(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)
