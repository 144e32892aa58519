"""Real mail and web servers on loopback."""

import asyncio
import datetime as dt
import email
import email.policy
import json
import socket
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from aiosmtpd.smtp import SMTP
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


@pytest.fixture
def loopback_only(monkeypatch):
    """Whatever address a service has built in, nothing leaves this machine."""
    resolve = socket.getaddrinfo

    def guarded(host, *arguments, **keywords):
        assert host == "127.0.0.1"
        return resolve(host, *arguments, **keywords)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    monkeypatch.setattr(socket, "getfqdn", lambda name="": "localhost")
    monkeypatch.setenv("no_proxy", "*")


class _Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        if "stall" in self.path:
            self.server.closing.wait()
            return
        self.send_response(500 if "broken" in self.path else 200)
        self.end_headers()
        self.wfile.write(b"ok")

    def log_message(self, *_):
        pass


@contextmanager
def _web_server(tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Hook) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.posts, server.closing = [], threading.Event()
        server.host = f"127.0.0.1:{server.server_port}"
        server.url = f"json://{server.host}/hook"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


@pytest.fixture
def webhook(loopback_only):
    with _web_server() as server:
        yield server


@pytest.fixture
def secure_webhook(loopback_only, tmp_path):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=127.0.0.1")
    valid = dt.datetime(2020, 1, 1), dt.datetime(2120, 1, 1)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, *valid).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (tmp_path / "tls.pem").write_bytes(certificate.public_bytes(pem) + private)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "tls.pem")
    with _web_server(tls) as server:
        yield server


@pytest.fixture
def mailbox(loopback_only):
    messages = []

    async def receive(_server, _session, envelope):
        messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    loop = asyncio.new_event_loop()
    handler = SimpleNamespace(handle_DATA=receive)
    listening = loop.create_server(lambda: SMTP(handler, hostname="localhost", loop=loop), "127.0.0.1", 0)
    server = loop.run_until_complete(listening)
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    port = server.sockets[0].getsockname()[1]
    url = f"mailto://127.0.0.1:{port}?from=ci@example.test&to=team@example.test"
    yield SimpleNamespace(url=url, messages=messages)
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    server.close()
    loop.close()
