def test_it_writes_and_replaces_a_page(run, data, tmp_path):
    page = tmp_path / "new" / "page.html"
    assert run("preview", data, "-o", page).out.startswith(f"Wrote {page} (")
    assert "<h3>image</h3>" in page.read_text(encoding="utf-8")
    assert run("preview", data, "-o", page, "--columns", "label").status == 0
    assert "<h3>image</h3>" not in page.read_text(encoding="utf-8")
    assert list(page.parent.iterdir()) == [page]


def test_standard_output(run, data):
    assert run("preview", data, "-o", "-").out.startswith("<!doctype html>")


def test_other_files_are_never_replaced(run, data):
    metadata = (data / "snapshot.metadata").read_bytes()
    run("preview", data, "-o", data / "snapshot.metadata").assert_fails(1, "not named .html")
    run("preview", data, "-o", data).assert_fails(1, "this is a folder")
    assert (data / "snapshot.metadata").read_bytes() == metadata


def test_damage_leaves_no_page(run, data, tmp_path, flip):
    flip(data, -20)
    run("preview", data, "-o", tmp_path / "page.html").assert_fails(1, ".shard")
    assert not (tmp_path / "page.html").exists()
