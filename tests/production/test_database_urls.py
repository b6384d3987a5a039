import os
import shutil
import socket
from tempfile import TemporaryDirectory

import pytest
import trustme
from yarl import URL

from fanpost.local.ports import claim_port
from fanpost.local.postgres import Postgres
from shared.settings import SetupError
from shared.store.connections.database_url import read_database_url
from shared.store.database import Database, DatabaseUnavailable
from tests.cli.terminal import Terminal
from tests.harness.background import begin, run
from tests.harness.services import migrate, query
from tests.production.postgres_users import as_new_user

HANDED_OUT = {
    "Neon": "sslmode=require&channel_binding=require&options=endpoint%3Dep-cool-darkness-123456",
    "Supabase": "sslmode=require&supa=base-pooler.x&pgbouncer=true&connection_limit=1",
    "RDS": "sslmode=verify-full&sslrootcert={authority}&connect_timeout=10&target_session_attrs=read-write",
    "Azure": "ssl=true&keepalives=1&keepalives_idle=30&keepalives_interval=10&keepalives_count=5&gssencmode=disable",
    "Prisma": "schema=public&sslaccept=strict&pool_timeout=20&socket_timeout=5&application_name=",
    "system": "sslrootcert=system",
    "no root file": "sslmode=verify-full&",
}
VERIFYING = ["channel_binding=require&sslmode=require", "sslrootcert=system", "sslmode=verify-full", "sslaccept=strict"]


def value_of(url, expression):
    async def fetch():
        async with Database.admin_pool(url, "fanpost test") as database:
            return (await database.fetch(f"select {expression}", []))[0][0]

    return run(fetch())


@pytest.fixture(scope="module")
def with_tls(tmp_path_factory, databases):
    """Yields a server's URL, and the file of the authority that vouches for it."""
    postgres, authority = Postgres(folder := tmp_path_factory.mktemp("tls")), trustme.CA()
    authority.cert_pem.write_to_path(trusted := folder / "ca.pem")
    try:
        postgres.start()
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
        for name in ("server.crt", "server.key"):
            shutil.copy(folder / "server.pem", copy := postgres.data / name)
            copy.chmod(0o600)
            os.chown(copy, postgres.data.stat().st_uid, -1)
        query(postgres.url, "alter system set ssl = on")
        postgres.start()
        yield postgres.url, trusted
    finally:
        postgres.kill()


@pytest.mark.parametrize("provider", HANDED_OUT)
def test_the_options_that_providers_hand_out_give_an_encrypted_connection(with_tls, monkeypatch, provider):
    url, authority = with_tls
    monkeypatch.setenv("SSL_CERT_FILE", str(authority))
    options = HANDED_OUT[provider].format(authority=authority).partition("&options=endpoint")[0]  # Only Neon takes it.
    assert value_of(f"{url}?{options}", "ssl from pg_stat_ssl where pid = pg_backend_pid()") is True


def test_the_part_of_options_that_addresses_a_proxy_is_kept_for_it():
    url = read_database_url(f"postgresql://a:b@127.0.0.1/c?{HANDED_OUT['Neon']}%20-c%20work_mem%3D5MB")
    assert (url.routing, url.settings) == ("endpoint=ep-cool-darkness-123456", {"work_mem": "5MB"})


@pytest.mark.parametrize("options", VERIFYING)
def test_an_option_that_asks_for_a_verified_server_is_never_weakened(with_tls, databases, monkeypatch, options):
    url, authority = with_tls
    with pytest.raises(SetupError, match=r"certificate.* is not trusted .*FANPOST_DATABASE_URL"):
        value_of(f"{url}?{options}", "1")
    monkeypatch.setenv("SSL_CERT_FILE", str(authority))
    with pytest.raises(SetupError, match="mismatch"):
        value_of(f"{url.replace('127.0.0.1', 'localhost')}?{options}", "1")
    with pytest.raises(DatabaseUnavailable, match="rejected SSL"):
        value_of(f"{databases.empty()}?{options}", "1")


@pytest.mark.parametrize("mode", ["", "&sslmode=prefer", "&sslmode=allow"])
def test_an_authority_in_the_url_is_checked_whatever_the_mode(with_tls, databases, tmp_path, mode):
    url, authority = with_tls
    trustme.CA().cert_pem.write_to_path(another := tmp_path / "another.pem")
    with pytest.raises(SetupError, match="is not trusted"):
        value_of(f"{url}?sslrootcert={another}{mode}", "1")
    with pytest.raises(DatabaseUnavailable, match="rejected SSL"):
        value_of(f"{databases.empty()}?sslrootcert={authority}{mode}", "1")
    assert value_of(f"{url}?sslrootcert={authority}{mode}", "ssl from pg_stat_ssl where pid = pg_backend_pid()")


def test_the_environment_does_not_turn_off_the_encryption_that_the_url_asks_for(with_tls, monkeypatch):
    monkeypatch.setenv("PGSSLMODE", "disable")
    assert value_of(f"{with_tls[0]}?ssl=true", "ssl from pg_stat_ssl where pid = pg_backend_pid()") is True


@pytest.mark.parametrize(
    ("options", "name", "value"),
    [
        ("application_name=eu%20west", "application_name", "fanpost test eu west"),
        ("statement_timeout=7000", "statement_timeout", "7s"),
        ("options=-c+statement_timeout%3D7s+--work-mem%3D5MB", "work_mem", "5MB"),
        ("options=-capp.note%3Dit's%5C%20;%5C%5C", "app.note", "it's ;\\"),
        ("options=-c%20jit%3Don", "jit", "off"),
    ],
)
def test_the_servers_settings_can_be_given_except_those_that_fanpost_relies_on(with_tls, options, name, value):
    assert value_of(f"{with_tls[0]}?{options}", f"current_setting('{name}')") == value


def test_a_password_is_read_as_people_paste_it_and_the_host_may_be_an_option(databases):
    url = URL(as_new_user(admin := databases.empty()))
    query(admin, f"alter user {url.user} password 'a@b#c+d:[e]'")
    for pasted in (
        f"postgres://{url.user}:a@b#c+d:[e]@127.0.0.1:{url.port}{url.path}",
        f"postgres://{url.path}?host=127.0.0.1&port={url.port}&user={url.user}&password=a%40b%23c+d:[e]",
    ):
        assert value_of(pasted, "user") == url.user


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("hunter2", "hunter2/x", "%2F"),
        ("hunter2", "12/hunter2", "%2F"),
        ("hunter2", "12/x?hunter2", "%2F"),
        ("hunter2", "hunter2x", "password authentication failed"),
        (":hunter2", "", "password"),
        ("/test_", "/absent_", "does not exist"),
        ("127.0.0.1:", "127.0.0.1:9", "must look like"),
        ("127.0.0.1:", "[::1:", "must look like"),
        ("?", "?sslmode", "name=value"),
        ("?", "?sslmode=required", "sslmode must be"),
        ("?", "?sslmod=require", 'parameter "sslmod"'),
        ("?", "?sslmode=verify-ca", "needs sslrootcert"),
        ("?", "?sslmode=disable&channel_binding=require", "contradicts"),
        ("?", "?sslmode=verify-full&sslrootcert=/absent.pem", "file of sslrootcert"),
        ("?", f"?sslmode=verify-full&sslrootcert={__file__}", "PEM"),
        ("?", f"?sslmode=require&sslcert={__file__}", "PEM"),
        ("?", "?sslcert=/absent.pem", "file of sslcert"),
        ("?", "?sslrootcert=/absent.pem", "file of sslrootcert"),
        ("?", f"?sslcrl={__file__}", "sslcrl needs sslrootcert"),
        ("?", "?ssl=true&sslmode=disable", "contradicts"),
        ("?", "?search_path=pg_hooks", "schema's name"),
        ("?", f"?search_path={'x' * 64}", "schema's name"),
        ("?", "?options=-cclient_encoding%3DLATIN1", "client_encoding must be"),
        ("?", "?sslnegotiation=quick", "sslnegotiation"),
        ("?", "?gssencmode=require", "gssencmode must be"),
        ("?", "?require_auth=scram-sha-256", "cannot honour require_auth"),
        ("?", "?target_session_attrs=standby", "target_session_attrs must be"),
        ("?", "?connect_timeout=5s", "whole number"),
        ("?", "?statement_timeout=soon", "statement_timeout"),
        ("?", "?shared_buffers=1GB", "shared_buffers"),
        ("?", "?options=-x", "options must"),
        ("?", "?options=nonsense", "nonsense"),
        ("?", "?default_transaction_read_only=on", "read-only"),
    ],
)
def test_a_mistake_gets_one_line_that_names_the_setting_and_not_the_password(ordinary_url, old, new, cause):
    with pytest.raises(SetupError) as raised:
        run(migrate(f"{ordinary_url}?".replace(old, new)))
    (line,) = str(raised.value).splitlines()
    assert "FANPOST_DATABASE_URL" in line
    assert cause in line
    assert "hunter2" not in line


def test_a_socket_in_the_options_takes_precedence_over_the_host():
    with TemporaryDirectory(suffix=":region:instance", dir="/tmp") as folder, socket.socket(socket.AF_UNIX) as server:
        server.bind(f"{folder}/.s.PGSQL.{(port := claim_port())}")
        server.listen()
        server.settimeout(10)
        migrating = begin(migrate(f"postgresql://someone@localhost:{port}/db?host={folder}"))
        with server.accept()[0] as client:
            assert b"someone" in client.recv(1024)
    with pytest.raises(SetupError):
        migrating.result(20)


@pytest.fixture(scope="module")
def ordinary_url(databases):
    return as_new_user(databases.empty())


@pytest.mark.parametrize("command", ["ingest", "splitter", "notifier", "migrate", "key", "doctor"])
def test_every_command_reports_a_mistake_in_one_line(ordinary_url, tmp_path, command):
    closed = claim_port()
    terminal = Terminal(tmp_path, FANPOST_AMQP_URL=f"amqp://127.0.0.1:{closed}/", FANPOST_PORT=str(claim_port()))
    for mistake in ("sslmode=required", "sslmod=require"):
        done = terminal.run(command, code=1, FANPOST_DATABASE_URL=f"{ordinary_url}?{mistake}")
        assert len([line for line in (done.stdout + done.stderr).splitlines() if "FANPOST_DATABASE_URL" in line]) == 1
        assert command == "doctor" or len((done.stdout + done.stderr).splitlines()) == 1
