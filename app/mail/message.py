"""Serialises a stored mail as a MIME message."""

from email.header import Header
from email.message import EmailMessage
from email.policy import SMTP

from fieldcast.app.mail.addresses import get_sender_address
from fieldcast.app.mail.outbox import CHART_CONTENT_ID
from fieldcast.app.mail.tables import Mail

# Refolding would encode a long List-Unsubscribe URL as encoded words, which mail providers do not parse.
MESSAGE_POLICY = SMTP.clone(cte_type="7bit", refold_source="none")


def serialize_mail(mail: Mail) -> bytes:
    message = EmailMessage(MESSAGE_POLICY)
    message["From"] = get_sender_address()
    message["Date"] = mail.created_at
    message["Auto-Submitted"] = "auto-generated"
    message.set_raw("To", mail.recipient)
    message.set_raw("Message-ID", mail.message_id)
    message.set_raw("Subject", _encode_subject(mail.subject))
    if mail.unsubscribe_url:
        message.set_raw("List-Unsubscribe", f"<{mail.unsubscribe_url}>")
        message["List-Unsubscribe-Post"] = "List-Unsubscribe=One-Click"
    message.set_content(mail.text or "", cte="quoted-printable")
    if mail.html:
        message.add_alternative(mail.html, subtype="html", cte="quoted-printable")
        if mail.chart and (html_part := message.get_body(("html",))):
            html_part.add_related(
                mail.chart, "image", "png", cid=f"<{CHART_CONTENT_ID}>", disposition="inline", filename="chart.png"
            )
    return message.as_bytes()


def _encode_subject(subject: str) -> str:
    """Encode `subject` for `set_raw`. Normal assignment would decode `=?...?=` in user input, including line breaks."""
    is_plain_ascii = subject.isascii() and subject.isprintable() and "=?" not in subject and len(subject) < 200
    return subject if is_plain_ascii else Header(subject, "utf-8", header_name="Subject").encode()
