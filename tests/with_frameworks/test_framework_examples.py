import pytest

from tests.examples import examples, run_python


@pytest.mark.parametrize("path", examples(with_frameworks=True), ids=lambda path: path.stem)
def test_example(tmp_path, path):
    assert run_python(path, cwd=tmp_path)
