import json
import shutil

import pytest

from fanpost.local.child import Child


@pytest.fixture
def record(tmp_path):
    (tmp_path / "data").mkdir()
    child = Child(tmp_path / "data/idle.process")
    child.spawn(["tail", "-f", "/dev/null"])
    yield tmp_path / "data/idle.process"
    child.kill()


def test_a_process_is_found_again_by_its_record(record):
    assert Child(record).running


def test_a_later_process_with_the_same_id_is_not_ours(record):
    record.write_text(json.dumps(json.loads(record.read_text()) | {"started": "earlier"}))
    assert not Child(record).running


def test_a_copy_of_a_data_directory_does_not_own_the_originals_processes(record, tmp_path):
    shutil.copytree(record.parent, tmp_path / "copy")
    Child(tmp_path / "copy" / record.name).kill()
    assert Child(record).running
