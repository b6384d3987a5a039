import subprocess
import sys
from pathlib import Path

from openapi_spec_validator import validate

URL = "http://127.0.0.1:9/"
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_the_document_is_valid_openapi(gateway):
    validate(gateway.request("GET", "/openapi.json").json())


def test_generated_requests_find_no_500_and_no_answer_outside_the_document(new_gateway, tmp_path):
    # Without a notifier, the URLs that are made up here are never dialled.
    gateway = new_gateway(roles=["ingest", "splitter"])
    pipeline = gateway.pipeline(URL, actionType="mask", actionConfig={"fields": ["a"]})
    ids = {"pipelines": pipeline["id"], "subscribers": gateway.pipeline(URL)["subscribers"][0]["id"]}
    ids["jobs"] = gateway.send(pipeline, {"a": 1})
    # Real ids take requests past the 404. Deletions get made-up ones, so that the others keep their subject.
    (tmp_path / "schemathesis.toml").write_text(
        "".join(
            f'[[operations]]\ninclude-path-regex = "^/{things}/"\nexclude-method = "DELETE"\n'
            f'parameters = {{ "path.id" = "{id_}" }}\n'
            for things, id_ in ids.items()
        )
    )
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{gateway.url}/openapi.json"]
    command += ["--header", f"Authorization: Bearer {gateway.key}", "--checks", CHECKS, "--phases", "fuzzing"]
    command += ["--seed", "1", "--max-examples", "15", "--suppress-health-check", "all", "--no-color"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600, check=False)
    assert run.returncode == 0, run.stdout[-8000:] + run.stderr
    assert gateway.errors() == []
