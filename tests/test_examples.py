import pytest

from tests.examples import code_in, examples, run_python


@pytest.mark.parametrize("path", examples(with_frameworks=False), ids=lambda path: path.stem)
def test_example(tmp_path, path):
    assert run_python(path, cwd=tmp_path)


@pytest.mark.parametrize("page", ["README.md", "docs/guide.md", "docs/edits.md"])
def test_the_code_in_the_docs(tmp_path, page):
    run_python("-c", code_in(page), cwd=tmp_path)
    assert (tmp_path / "train/snapshot.metadata").exists()
