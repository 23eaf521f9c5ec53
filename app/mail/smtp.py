"""SMTP client, which classifies failures as permanent or transient."""

import smtplib
import ssl
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from fieldcast.app.core.settings import get_settings
from fieldcast.app.mail.addresses import get_sender_address

DEFAULT_PORTS = {"starttls": 587, "tls": 465, "plain": 25}
AUTH_REQUIRED_CODE = 530


class DeliveryError(Exception):
    """A failed delivery. Only a rejected recipient or message is permanent; configuration errors are retried."""

    def __init__(self, reason: str, is_permanent: bool = False) -> None:
        super().__init__(reason)
        self.is_permanent = is_permanent


@contextmanager
def open_connection() -> Iterator[smtplib.SMTP]:
    """Yield a connection, encrypted and authenticated as configured. It never falls back to plaintext."""
    settings = get_settings()
    if settings.smtp_security == "plain" and settings.smtp_username:
        raise DeliveryError("The password is never sent unencrypted. Set FIELDCAST_SMTP_SECURITY to starttls or tls.")
    host, port = settings.smtp_host or "", settings.smtp_port or DEFAULT_PORTS[settings.smtp_security]
    with ExitStack() as stack:
        with _translate_smtp_errors():
            ssl_context = ssl.create_default_context(cafile=settings.smtp_ca_file)
            server = (
                smtplib.SMTP_SSL(host, port, timeout=settings.smtp_timeout, context=ssl_context)
                if settings.smtp_security == "tls"
                else smtplib.SMTP(host, port, timeout=settings.smtp_timeout)
            )
            stack.enter_context(closing(server))
            if settings.smtp_security == "starttls":
                server.starttls(context=ssl_context)
            if settings.smtp_username:
                server.login(settings.smtp_username, settings.smtp_password.get_secret_value())
            server.ehlo_or_helo_if_needed()
        yield server
        with suppress(OSError):
            server.quit()


def send_envelope(server: smtplib.SMTP, recipient: str) -> None:
    """Send MAIL FROM and RCPT TO."""
    with _translate_smtp_errors():
        _check_reply(server.mail(get_sender_address().addr_spec), "the sender", can_be_permanent=False)
        _check_reply(server.rcpt(recipient), "the address", can_be_permanent=True)


def send_data(server: smtplib.SMTP, message: bytes) -> str:
    """Send DATA and return the server's reply, which identifies the message in the server's log."""
    with _translate_smtp_errors():
        try:
            return _check_reply(server.data(message), "the mail", can_be_permanent=True)
        except smtplib.SMTPDataError as error:
            return _check_reply((error.smtp_code, error.smtp_error), "the mail", can_be_permanent=True)


def _check_reply(reply: tuple[int, bytes | str], item_name: str, can_be_permanent: bool) -> str:
    if not 200 <= (code := reply[0]) < 300:
        is_permanent = can_be_permanent and code >= 500 and code != AUTH_REQUIRED_CODE
        raise DeliveryError(f"The mail server did not accept {item_name}: {_format_reply(*reply)}", is_permanent)
    return _format_reply(*reply)


def _format_reply(code: int, text: bytes | str) -> str:
    decoded_text = text.decode(errors="replace") if isinstance(text, bytes) else text
    return f"{code} {''.join(character if character.isprintable() else ' ' for character in decoded_text[:300])}"


@contextmanager
def _translate_smtp_errors() -> Iterator[None]:
    try:
        yield
    except ssl.SSLCertVerificationError as error:
        raise DeliveryError(f"The mail server's certificate is not trusted: {error.verify_message}") from None
    except smtplib.SMTPAuthenticationError as error:
        raise DeliveryError(f"The mail server did not accept the name and password ({error.smtp_code}).") from None
    except smtplib.SMTPResponseException as error:
        raise DeliveryError(f"The mail server answered: {_format_reply(error.smtp_code, error.smtp_error)}") from None
    except smtplib.SMTPNotSupportedError as error:
        raise DeliveryError(f"The mail server does not offer what the settings ask for: {error}") from None
    except FileNotFoundError:
        raise DeliveryError(
            f"The file {get_settings().smtp_ca_file} (FIELDCAST_SMTP_CA_FILE) does not exist."
        ) from None
    except UnicodeError:
        raise DeliveryError("The mail server's host, sender, name and password must be written in ASCII.") from None
    except OSError as error:
        raise DeliveryError(f"The connection to the mail server failed: {error}") from None
