"""An aiosmtpd server with TLS. Request the `smtp_server` fixture after the one that creates the installation."""

import asyncio
import socket
import ssl
import threading
from email import message_from_bytes, policy

import pytest
import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from fieldcast.app.core.settings import get_settings
from fieldcast.app.digests.tasks import flush_outbox

HOST = "127.0.0.1"


class SmtpServer:
    """Records the messages that it receives, and can reject or pause at any SMTP command."""

    def __init__(self, directory, monkeypatch):
        self.directory, self.monkeypatch = directory, monkeypatch
        self.messages, self.raw_messages, self.envelope_recipients = [], [], []
        self.reply_overrides = {}
        """SMTP replies to send instead of 250, by command (MAIL, RCPT or DATA) or recipient address."""
        self.pause_at, self.paused_event, self.resume_event = None, threading.Event(), threading.Event()
        """The first session to reach `pause_at` (RCPT, DATA, or ACCEPTED: stored, no reply yet) waits for this."""
        self.controller = None
        self.certificate_authority = trustme.CA()
        self.certificate_authority.cert_pem.write_to_path(directory / "authority.pem")
        with socket.create_server((HOST, 0)) as probe_socket:
            self.port = probe_socket.getsockname()[1]
        self.configure(host=HOST, port=self.port, ca_file=directory / "authority.pem", timeout=5)

    def configure(self, **values):
        for name, value in values.items():
            self.monkeypatch.setenv(f"FIELDCAST_SMTP_{name.upper()}", str(value))
        get_settings.cache_clear()

    def start(self, security="starttls", certificate_host=HOST, password=None):
        self.stop()
        ssl_context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self.certificate_authority.issue_cert(certificate_host).configure_cert(ssl_context)
        options = {
            "starttls": {"tls_context": ssl_context, "require_starttls": True},
            "tls": {"ssl_context": ssl_context},
            "plain": {},
        }[security]
        if password:
            options["auth_required"] = True
            options["authenticator"] = lambda *arguments: AuthResult(
                success=arguments[-1].password.decode() == password, handled=False
            )
        self.controller = Controller(self, HOST, self.port, server_hostname="mail.test", **options)
        self.controller.start()

    def stop(self):
        if self.controller:
            self.controller.stop()
            self.controller = None

    def flush_outbox(self):
        """Send all due mail and return every message received so far."""
        flush_outbox()
        return self.messages

    async def _pause_if_requested(self, step):
        if step == self.pause_at and not self.paused_event.is_set():
            self.paused_event.set()
            while not self.resume_event.is_set():
                await asyncio.sleep(0.01)

    async def handle_MAIL(self, server, session, envelope, address, options):
        envelope.mail_from = address
        return self.reply_overrides.get("MAIL", "250 OK")

    async def handle_RCPT(self, server, session, envelope, address, options):
        await self._pause_if_requested("RCPT")
        if reply := self.reply_overrides.get(address) or self.reply_overrides.get("RCPT"):
            return reply
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        await self._pause_if_requested("DATA")
        if "DATA" in self.reply_overrides:
            return self.reply_overrides["DATA"]
        self.raw_messages.append(envelope.content)
        self.envelope_recipients.append(envelope.rcpt_tos)
        self.messages.append(message_from_bytes(envelope.content, policy=policy.default))
        await self._pause_if_requested("ACCEPTED")
        return "250 queued as 17"


@pytest.fixture
def smtp_server(tmp_path):
    with pytest.MonkeyPatch.context() as monkeypatch:
        server = SmtpServer(tmp_path, monkeypatch)
        server.start()
        yield server
        server.stop()
    get_settings.cache_clear()
