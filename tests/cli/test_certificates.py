"""Subscribers' certificates, in warnings and in the audit log."""

from datetime import UTC, datetime, timedelta

import trustme

URL = "https://127.0.0.1:{port}/hook"


def tls_until(moment):
    client = trustme.CA().issue_cert("client.example", not_after=moment)
    return {"certificate": client.cert_chain_pems[0].bytes().decode(), "key": client.private_key_pem.bytes().decode()}


def test_doctor_and_show_warn_of_a_certificate_that_expires_within_30_days(fanpost, gateway, receiver, name, key_of):
    soon, late = (datetime.now(UTC) + timedelta(days=days) for days in (29, 31))
    url = URL.format(port=receiver.port)
    pipeline = gateway.pipeline(
        {"name": f"{name}-soon", "url": url, "tls": tls_until(soon)},
        {"name": f"{name}-late", "url": url, "tls": tls_until(late)},
    )
    warning = f"client certificate expires on {soon:%Y-%m-%d}"
    assert warning in fanpost("subscribers", "show", f"{name}-soon")
    assert "expires" not in fanpost("subscribers", "show", f"{name}-late")
    findings = fanpost.json("doctor", **key_of("viewer", pipeline))
    (found,) = [each for each in findings if each["check"] == "tls"]
    assert (found["status"], warning in found["message"], f"{name}-soon" in found["message"]) == ("warning", True, True)


def test_the_audit_log_describes_a_certificate_in_a_line(fanpost, gateway, receiver):
    first, second = (tls_until(datetime(year, 6, 1, tzinfo=UTC)) for year in (2098, 2099))
    (subscriber,) = gateway.pipeline({"url": URL.format(port=receiver.port), "tls": first})["subscribers"]
    gateway.change_subscriber(subscriber, tls=second)
    shown = fanpost("audit", "--target", subscriber["id"])
    (changed,) = [line for line in shown.splitlines() if line.startswith("  ~ tls.certificate")]
    assert ("until 2098-06-01" in changed, "until 2099-06-01" in changed, "BEGIN" in shown) == (True, True, False)
    update, _ = fanpost.json("audit", "--target", subscriber["id"])
    assert update["changes"]["tls.certificate"] == {"from": first["certificate"], "to": second["certificate"]}
