"""How the commands show a field's attrs and its labels' names."""

import pytest

import snapshot
from snapshot import Field


def write(path, names, labels):
    label = Field("int64", attrs={"names": names})
    records = [{"label": n, "tags": [n]} for n in labels]
    snapshot.write(path, records, schema={"label": label, "tags": [label]})
    return path


def test_head_names_the_labels_that_have_a_name(run, tmp_path):
    path = write(tmp_path, ["cat", "dog"], [1, -1, 2])
    assert run("head", path).rows[1:] == [
        ["0", "1", "('dog')", "[1", "('dog')]"],
        ["1", "-1", "[-1]"],
        ["2", "2", "[2]"],
    ]
    assert run("head", path, "--json").json[0] == {"label": 1, "tags": [1]}


def test_info_lists_the_attrs_of_fields(run, tmp_path):
    path = write(tmp_path, ["cat", "dog"], [1])
    assert ["label", "names", '["cat",', '"dog"]'] in run("info", path).rows
    assert run("info", path, "--json").json["field_attrs"] == [
        {"path": [name], "attrs": {"names": ["cat", "dog"]}} for name in ("label", "tags")
    ]


@pytest.mark.parametrize("names", ["cat", {"0": "cat"}, None, 3, []])
def test_names_that_are_no_list_leave_the_number(run, tmp_path, names):
    path = write(tmp_path / "data", names, [0])
    assert run("head", path).rows[1] == ["0", "0", "[0]"]
    assert run("info", path).status == 0
    assert "label" in snapshot.open(path)._repr_html_()


def test_a_name_stays_text(run, tmp_path):
    path = write(tmp_path / "data", ["<b>\x1b[2J\n\u202e\ud800"], [0])
    spelled = r"\x1b[2J\n\u202e\ud800"
    assert f"0 ('<b>{spelled}')" in run("head", path).out
    info = run("info", path)
    assert info.status == 0 and all(map(str.isprintable, info.out.splitlines()))
    assert run("preview", path, "-o", tmp_path / "page.html").status == 0
    page = (tmp_path / "page.html").read_text()
    assert f"&lt;b&gt;{spelled}" in page and "most common" in page and "\x1b" not in page
