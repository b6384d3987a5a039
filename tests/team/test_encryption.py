import secrets
from contextlib import closing

import pytest
from standardwebhooks import Webhook

from shared.keyring import Keyring
from shared.signatures import new_secret
from tests.cli.terminal import Terminal
from tests.harness.waiting import until
from tests.team.dump import found_in_database
from tests.team.keys import refusal

OLD, NEW = "the old key of this test", "the new key of this test"


def id_of(key):
    (keyring := Keyring()).load([key])
    return keyring.first_id


class Planted:
    """A pipeline with a secret of every kind."""

    def __init__(self, gateway, receiver):
        source, password, path, query, header = texts = [secrets.token_hex(12) for _ in range(5)]
        self.endpoint, self._source_secret = receiver.endpoint(), source
        url = f"{self.endpoint.url.replace('//', f'//user:{password}@')}/{path}?sig={query}"
        self.pipeline = gateway.pipeline(
            {"url": url, "headers": {"X-Key": header}}, source={"provider": "gitlab", "secret": source}
        )
        (self.subscriber,) = self.pipeline["subscribers"]
        self._secret = gateway.call("POST", f"/subscribers/{self.subscriber['id']}/secret/rotate")["secret"]
        self.secrets = [*texts, self.pipeline["sourceToken"], self.subscriber["secret"], self._secret]

    def post(self, gateway):
        return gateway.post(self.pipeline, headers={"X-Gitlab-Token": self._source_secret})

    def assert_works(self, gateway):
        assert gateway.finished(self.post(gateway).json()["jobId"])["status"] == "completed"
        request = self.endpoint.requests[-1]
        assert (request.headers["x-key"], request.target[-24:]) == (self.secrets[4], self.secrets[3])
        for secret in (self._secret, self.subscriber["secret"]):
            Webhook(secret).verify(request.body, request.headers)


@pytest.fixture
def command(tmp_path):
    def run(gateway, *arguments, code=0, **settings):
        given = {"database_url": gateway.database_url, "amqp_url": gateway.amqp_url} | settings
        with closing(
            Terminal(tmp_path, **{f"FANPOST_{name.upper()}": value for name, value in given.items()})
        ) as shell:
            done = shell.run(*arguments, code=code)
        return done.stdout + done.stderr

    return run


def restart(gateway, role, **settings):
    role.stop()
    gateway.roles.remove(role)
    gateway.roles.insert(0, added := gateway.launch(role.name, **settings))
    gateway.roles.pop()
    return added.wait_ready()


def key_ids(gateway):
    (row,) = gateway.query("select key_id, earlier_key_ids from encryption")
    return [row["key_id"], *row["earlier_key_ids"]]


def test_no_secret_is_in_the_database_and_all_of_them_work(new_gateway, receiver, command):
    gateway = new_gateway(encryption_key=OLD)
    (planted := Planted(gateway, receiver)).assert_works(gateway)
    generated = command(gateway, "key", encryption_key=OLD).strip()
    assert command(gateway, "key", encryption_key=OLD).strip() == generated
    assert found_in_database(gateway.database_url, [*planted.secrets, generated, OLD]) == []


def test_a_first_key_waits_for_every_role_and_then_encrypts_what_was_stored(new_gateway, receiver, command):
    gateway = new_gateway()
    planted = Planted(gateway, receiver)
    ingest, splitter, notifier = gateway.roles
    for role in (ingest, splitter):
        restart(gateway, role, encryption_key=OLD)
    planted.assert_works(gateway)
    assert len(found_in_database(gateway.database_url, planted.secrets)) == len(planted.secrets)
    assert "restart notifier" in command(gateway, "doctor", encryption_key=OLD, url=gateway.url)
    restart(gateway, notifier, encryption_key=OLD)
    until(lambda: key_ids(gateway) == [id_of(OLD)])
    assert found_in_database(gateway.database_url, planted.secrets) == []
    planted.assert_works(gateway)


def test_a_rotation_goes_replica_by_replica_and_doctor_says_when_the_old_key_can_go(new_gateway, receiver, command):
    gateway, both = new_gateway(encryption_key=OLD), f"{NEW},{OLD}"
    planted = Planted(gateway, receiver)
    gateway.pipeline(*({"url": f"http://127.0.0.1:9/{number}"} for number in range(450)))
    etag = gateway.call("GET", f"/pipelines/{planted.pipeline['id']}")["etag"]
    for role in list(gateway.roles):
        assert "can go" not in command(gateway, "doctor", encryption_key=both, url=gateway.url)
        restart(gateway, role, encryption_key=both)
        Planted(gateway, receiver).assert_works(gateway)
    until(lambda: key_ids(gateway) == [id_of(NEW)])
    assert f"The old key {id_of(OLD)} can go" in command(gateway, "doctor", encryption_key=both, url=gateway.url)
    assert found_in_database(gateway.database_url, [id_of(OLD)]) == [(id_of(OLD), "replicas")]
    for role in list(gateway.roles):
        restart(gateway, role, encryption_key=NEW)
    planted.assert_works(gateway)
    assert gateway.call("GET", f"/pipelines/{planted.pipeline['id']}")["etag"] == etag
    assert gateway.errors() == []


def test_a_wrong_or_missing_key_stops_the_start_with_one_line_and_changes_nothing(new_gateway, command, tmp_path):
    gateway = new_gateway(roles=())
    command(gateway, "key", encryption_key=OLD)
    tables = ("encryption", "generated_key", "replicas", "fanpost_migrations")
    before = [gateway.query(f"select * from {table}") for table in tables]
    for name, settings in [
        ("splitter", {}),
        ("notifier", {"encryption_key": NEW}),
        ("migrate", {"encryption_key": NEW}),
        ("key", {"key_dir": str(tmp_path / "keys")}),
    ]:
        (line,) = command(gateway, name, code=1, **settings).splitlines()
        assert id_of(OLD) in line
        assert "FANPOST_ENCRYPTION_KEY" in line
    assert [gateway.query(f"select * from {table}") for table in tables] == before
    assert not (tmp_path / "keys").exists()


def test_a_replica_that_missed_a_change_of_key_stops(new_gateway):
    gateway = new_gateway(roles=["notifier"], encryption_key=OLD)
    gateway.query("update encryption set key_id = $1", id_of(NEW))
    assert gateway.roles[0].process.wait(60) == 1
    assert id_of(NEW) in gateway.logs().splitlines()[-1]


def test_a_value_that_was_moved_to_another_row_is_not_used_and_harms_no_other(new_gateway, receiver):
    gateway = new_gateway(encryption_key=OLD)
    donor, moved_subscriber, moved_pipeline = (Planted(gateway, receiver) for _ in range(3))
    for table, ids in [
        ("subscribers", (moved_subscriber.subscriber["id"], donor.subscriber["id"])),
        ("pipelines", (moved_pipeline.pipeline["id"], donor.pipeline["id"])),
    ]:
        gateway.query(f"update {table} set settings = (select settings from {table} where id = $2) where id = $1", *ids)
    assert "cannot be decrypted" in gateway.finished(moved_subscriber.post(gateway).json()["jobId"])["error"]
    assert refusal(moved_pipeline.post(gateway)) == (503, "settings_unreadable")
    donor.assert_works(gateway)
    assert len(donor.endpoint.requests) == 1
    for each in (moved_subscriber, moved_pipeline):
        gateway.call("DELETE", f"/pipelines/{each.pipeline['id']}")


def test_a_row_from_a_backup_without_encryption_is_encrypted_at_the_next_start(new_gateway, receiver, command):
    gateway = new_gateway(encryption_key=OLD)
    planted, secret = Planted(gateway, receiver), new_secret()
    gateway.query("update subscribers set secret = $1", secret)
    assert found_in_database(gateway.database_url, [secret])
    command(gateway, "migrate", encryption_key=OLD)
    assert (found_in_database(gateway.database_url, [secret]), key_ids(gateway)) == ([], [id_of(OLD)])
    assert gateway.call("GET", f"/subscribers/{planted.subscriber['id']}/secret")["secret"] == secret


def test_a_source_token_never_reaches_postgresql(new_gateway, services):
    gateway = new_gateway(roles=(), encryption_key=OLD)
    for setting in ("log_statement = 'all'", "log_parameter_max_length = -1", "log_error_verbosity = 'default'"):
        gateway.query(f"alter database {gateway.database_url.rpartition('/')[2]} set {setting}")
    gateway.add("ingest")
    gateway.send(pipeline := gateway.pipeline())
    assert gateway.request("GET", f"/webhooks/{pipeline['sourceToken']}")
    until(lambda: gateway.count("rejections"))
    log = services.postgres.log.read_text(errors="replace")
    assert "find_pipeline_versions" in log
    assert log.count(pipeline["sourceToken"]) == 0


def test_the_secrets_of_what_is_deleted_go_at_once(gateway, receiver):
    first, second = Planted(gateway, receiver), Planted(gateway, receiver)
    for each in (first, second):
        each.assert_works(gateway)
    gateway.call("DELETE", f"/pipelines/{first.pipeline['id']}")
    gateway.call("DELETE", f"/subscribers/{second.subscriber['id']}")
    found = found_in_database(gateway.database_url, [*first.secrets, *second.secrets])
    assert {text for text, _ in found} == {second.secrets[0], second.pipeline["sourceToken"]}


def test_printing_the_api_key_with_a_stray_encryption_key_changes_no_key(new_gateway, command):
    gateway = new_gateway(roles=())
    printed = {command(gateway, "key", encryption_key=keys) for keys in (OLD, f"{NEW},{OLD}", OLD)}
    assert (len(printed), key_ids(gateway)) == (1, [id_of(OLD)])
