import pytest

from tests.run.project import Project


@pytest.fixture
def project(tmp_path):
    root = tmp_path / "my projé"
    root.mkdir()
    made = Project(root)
    yield made
    made.clean_up()
