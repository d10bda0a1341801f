"""What each kind of address gets, and what nobody gets to see."""

import smtplib

import numpy as np
import pytest
from django.apps import apps
from django.core.mail import EmailMessage

from tessera_core.notifications.running import signature
from tests.client import invalid, precondition, refusal
from tests.notifications.support import ANSWER, HOST, REPORT, URL, add, happen, log, sent, work


def test_the_signature_is_that_of_the_standards_own_example():
    """From the tests of the Standard Webhooks libraries."""
    secret, message_id = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", "msg_p5jXN8AQM9LWM0D4loKWxJek"
    signed = signature(secret, message_id, "1614265330", b'{"test": 2432232314}')
    assert signed == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


def test_a_webhook_gets_the_event_signed_and_with_a_link(api, receiver, settings):
    settings.TESSERA_PUBLIC_URL = "https://tessera.example.com"
    added = add(api)
    happen(gain=np.float32(0.5), loss=float("nan"))
    work()
    [request], [entry] = receiver.requests, log(api)
    assert request.json == {
        "type": "promotion",
        "timestamp": entry["created_at"],
        "data": {
            "gain": 0.5,
            "loss": None,
            "subject_id": REPORT,
            "text": "It happened.",
            "project_id": added["project_id"],
            "environment": "live",
            "url": f"https://tessera.example.com/reports/{REPORT}",
        },
    }
    named = [request.headers[f"webhook-{name}"] for name in ("id", "timestamp")]
    assert request.headers["webhook-signature"] == signature(added["secret"], *named, request.body)
    assert (named[0], entry["http_status"]) == (entry["notification_id"], 200)


def test_slack_gets_text_that_stays_text(api, receiver):
    added = add(api, "http://hooks.slack.com/services/hunter2")
    assert (added["kind"], "secret" in added) == ("slack", False)
    happen(text="<!channel> R&D <http://example.org|here>")
    work()
    assert receiver.requests[0].json == {
        "text": "[Tessera: shop, live] &lt;!channel&gt; R&amp;D &lt;http://example.org|here&gt;",
        "mrkdwn": False,
        "unfurl_links": False,
    }


def test_a_name_cannot_add_a_header_to_an_email(api, mailoutbox):
    add(api, "team@example.com")
    happen(text="Zoë\r\nBcc: eve@example.org\u2028" + "long " * 300)
    work()
    [mail] = mailoutbox
    assert (mail.recipients(), mail.message()["Bcc"]) == (["team@example.com"], None)
    assert mail.subject.startswith("[Tessera: shop, live] Zoë Bcc: eve@example.org long")
    assert log(api)[0]["notification_id"] in mail.message()["Message-ID"]


@pytest.mark.parametrize(
    "address",
    [
        *("a@example.com\r\nBcc: b@example.org", "a@example.com,b@example.org", "a@", URL),
        *('"a,b"@example.com', "=?utf-8?q?a=0A?=@example.com", "Ann <a@example.com>"),
    ],
)
def test_only_one_plain_mailbox_is_taken(api, address):
    response = api.post("webhooks", {"address": address, "kind": "email"})
    assert refusal(response) == invalid("invalid_value")


def test_email_needs_a_mail_server_that_takes_it(api, settings, monkeypatch):
    def refuse(message):
        raise smtplib.SMTPDataError(554, ANSWER)

    add(api, "team@example.com")
    monkeypatch.setattr(EmailMessage, "send", refuse)
    assert sent(api)["message"] == "The mail server did not take it (SMTPDataError 554)."
    settings.TESSERA_EMAIL_FROM = ""
    assert sent(api)["reason"] == "email_not_set_up"
    response = api.post("webhooks", {"address": "team@example.com"})
    assert refusal(response) == precondition("email_not_set_up")


def test_no_row_answer_or_log_has_the_path_the_secret_or_the_receivers_words(api, receiver, caplog):
    caplog.set_level("DEBUG")
    first, again = (
        api.post("webhooks", {"address": URL}, headers={"Idempotency-Key": "k"}).json()
        for _ in range(2)
    )
    assert (again, first["address"]) == (first, f"http://{HOST}/…")
    for receiver.answer in (500, lambda answer: answer.write(ANSWER)):
        assert sent(api)["status"] == "failed"
    rows = [list(model.objects.values()) for model in apps.get_models()]
    seen = str([rows, api.get("webhooks"), api.get(f"webhooks/{first['webhook_id']}"), caplog.text])
    assert [each for each in ("hunter2", first["secret"][6:], "own words") if each in seen] == []
