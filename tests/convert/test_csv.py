import ast
import csv
import datetime as dt
import gzip
import io
import random
import re
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import snapshot
from snapshot import Field, Schema, SnapshotError

pytestmark = pytest.mark.filterwarnings("error")

CLEAN = 'id,name,price,zip\n1,Zoë,1.5,01234\n2,"Lee, Ann",-0.25,90210\n'
ROWS = [
    {"id": 1, "name": "Zoë", "price": 1.5, "zip": "01234"},
    {"id": 2, "name": "Lee, Ann", "price": -0.25, "zip": "90210"},
]
SEMICOLONS = "id;name;price;zip\n1;Zoë;1.5;01234\n2;Lee, Ann;-0.25;90210\n"
SAVED_AS = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "gzip": gzip.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n  \n"),
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "tabs": SEMICOLONS.replace(";", "\t"),
    "bars": SEMICOLONS.replace(";", "|"),
    "excel's hint": "sep=;\r\n" + SEMICOLONS,
    "title": "Sales report\n" + CLEAN,
    "title with a comma": "Sales, by region\n\n" + SEMICOLONS,
    "title with a quote": '"Sales" report\n' + CLEAN,
    "long preamble": "one\ntwo\nthree\nfour\n" + CLEAN,
    "padded title": "Sales report,,,\n,,,\n" + CLEAN,
    "comments": "# exported: today\n# by: us, them, you, all\n" + CLEAN,
    "bare delimiters below": CLEAN + ",,,\n,,,\n",
    "delimiter after each line": CLEAN.replace("\n", ",\n"),
    "delimiter after each row": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "delimiter after the header": CLEAN.replace("\n", ",\n", 1),
    "spaces": 'id, name, price, zip\n1, Zoë, 1.5, 01234\n2, "Lee, Ann", -0.25, 90210\n',
    "spaces in the header": CLEAN.replace("id,name", "id , name "),
    "all quoted": '"id","name","price","zip"\n"1","Zoë","1.5","01234"\n'
    '"2","Lee, Ann","-0.25","90210"\n',
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_every_way_of_saving_gives_the_same_table(load, way):
    assert load(SAVED_AS[way]).to_pylist() == ROWS


def column_of(load, cells, delimiter=",", **options):
    lines = [f"{n}{delimiter}{cell}\n" for n, cell in enumerate(cells)]
    return load(f"n{delimiter}x\n" + "".join(lines), **options)["x"]


@pytest.mark.parametrize(
    ("cells", "kind", "expected"),
    [
        (["1", "-2", "+3", " 4 ", "", "NA"], "int64", [1, -2, 3, 4, None, None]),
        (["9007199254740993", "1"], "int64", [2**53 + 1, 1]),
        (["18446744073709551615", "1"], "uint64", [2**64 - 1, 1]),
        (["1", "2.5", "1e3", ".5", "-inf", "0.0"], "double", [1, 2.5, 1e3, 0.5, -np.inf, 0]),
        (["1e300", "100000000000000000.0"], "double", [1e300, 1e17]),
        (["true", "FALSE", ""], "bool", [True, False, None]),
        (["2024-02-29", "2024/02/29"], "date32[day]", [dt.date(2024, 2, 29)] * 2),
        (["\u22121.5"], "double", [-1.5]),
        (["2024-01-02 03:04"], "timestamp[us]", [dt.datetime(2024, 1, 2, 3, 4)]),
        (
            ["2024-01-02T03:00:00+02:00", "2024-01-02T01:00:00Z"],
            "timestamp[us, tz=UTC]",
            [dt.datetime(2024, 1, 2, 1, tzinfo=dt.UTC)] * 2,
        ),
        (["DE", "NA", '""', "", " the"], "string", ["DE", "NA", "", None, " the"]),
        (["NA", "NA"], "string", ["NA", "NA"]),
        (['5" disk', '"say ""hi"""', '"a\nb"'], "string", ['5" disk', 'say "hi"', "a\nb"]),
    ],
)
def test_types(load, cells, kind, expected):
    column = column_of(load, cells)
    assert (str(column.type), column.to_pylist()) == (kind, expected)


@pytest.mark.parametrize(
    "cells",
    [
        ["10", "007"],
        ["+4930123456", "+4930123457"],
        ["100000000000000000000000", "1"],
        ["18446744073709551615", "-1"],
        ["0.5", "9007199254740993"],
    ],
)
def test_codes_and_long_ids_keep_their_digits(load, cells):
    assert column_of(load, cells).to_pylist() == cells


@pytest.mark.parametrize(
    ("cells", "warning"),
    [
        (["01/02/2024", "03/04/2024"], "line 2 has '01/02/2024'.*date_format"),
        (["31.01.2024", "03.04.2024"], "date_format"),
        (["2024-02-28", "2024-02-30"], "line 3 has '2024-02-30'"),
        (["2024-01-02T03:00:00Z", "2024-01-02T03:00:00"], "line 3"),
        (["1,234", "12"], "'1,234'.*decimal"),
        (["$5.50", "$12"], "line 2 has .*text_columns"),
        (["8,20", "3"], "decimal"),
        (["1", "2", "#DIV/0!"], "line 4 has '#DIV/0!'.*null_values"),
        (["1e5", "12E345"], "line 3"),
    ],
)
def test_doubtful_values_stay_text_with_a_warning(load, cells, warning):
    with pytest.warns(UserWarning, match=warning):
        assert column_of(load, [f'"{cell}"' for cell in cells]).to_pylist() == cells


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["01/02/2024"], {"date_format": "%d/%m/%Y"}, [dt.date(2024, 2, 1)]),
        (["01/02/2024"], {"date_format": "%m/%d/%Y"}, [dt.date(2024, 1, 2)]),
        (["1.2.24 13:30"], {"date_format": "%d.%m.%y %H:%M"}, [dt.datetime(2024, 2, 1, 13, 30)]),
        (["1.234", "5"], {"decimal": ","}, [1234, 5]),
        (["1.234", "5"], {"decimal": "."}, [1.234, 5]),
        (["1,234.5"], {"decimal": "."}, [1234.5]),
        (["1.234,5", "1\u00a0234,5"], {}, [1234.5, 1234.5]),
        (["1", "?"], {"null_values": ["?"]}, [1, None]),
        (["a", "?", "NA"], {"null_values": ["?"]}, ["a", None, "NA"]),
        (["1.10", "2"], {"text_columns": ["x"]}, ["1.10", "2"]),
        (['"a" b', '"c'], {"quoting": False}, ['"a" b', '"c']),
    ],
)
def test_options_settle_values(load, cells, options, expected):
    assert column_of(load, cells, ";", **options).to_pylist() == expected


def test_another_column_settles_the_decimal_mark(load):
    assert load("a;b\n1,234;0,5\n").to_pylist() == [{"a": 1.234, "b": 0.5}]
    assert load("a;b\n1.234;0.5\n").to_pylist() == [{"a": 1.234, "b": 0.5}]


@pytest.mark.parametrize(
    ("content", "message", "options", "first"),
    [
        ("a;b\n1;1.234\n", "'1.234'.*decimal=", {"decimal": ","}, {"a": 1, "b": 1234}),
        ("a;b\n0,5;1.234\n", "'1.234'.*decimal=", {"decimal": ","}, {"a": 0.5, "b": 1234}),
        ("b\ta\n1.200\t0,5\n", "'1.200'.*decimal=", {"decimal": ","}, {"b": 1200}),
        ("5.1,a\n4.9,b\n", "line 1 .*header_line", {"header_line": 0}, {"column_1": 5.1}),
        ("land,2020\nPeru,3\n", "header_line=1", {"header_line": 1}, {"2020": 3}),
        ("a;b,c\nx;y,z\n", "delimiter=", {"delimiter": ";"}, {"a": "x", "b,c": "y,z"}),
        ("text\nhi, you\nso, long\n", "title", {"delimiter": "\t"}, {"text": "hi, you"}),
        ('a\tb\n1\t"x\n2\ty\n', "line 2.*quoting=False", {"quoting": False}, {"b": '"x'}),
        ('a,b\n1,"x" y\n', "line 2.*quoting=False", {"quoting": False}, {"b": '"x" y'}),
        ("a,a,b\n1,2,3\n", "two columns 'a'", {"columns": ["b"]}, {"b": 3}),
        (
            "a\nПривет\n".encode("cp1251"),
            "line 2.*encoding=",
            {"encoding": "cp1251"},
            {"a": "Привет"},
        ),
        ("a\n太郎\n".encode("cp932"), "encoding=", {"encoding": "cp932"}, {"a": "太郎"}),
        ("a\nMałgosia\n".encode("cp1250"), "encoding=", {"encoding": "cp1250"}, {"a": "Małgosia"}),
    ],
)
def test_ambiguity_is_an_error_that_an_option_settles(load, content, message, options, first):
    with pytest.raises(SnapshotError, match=f"data.csv: .*{message}"):
        load(content)
    assert first.items() <= load(content, **options).to_pylist()[0].items()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ('a,b\n1,"x\ny"\n\n2\n', "line 5 has 1 values"),
        ("a,b\n1,2,3\n4,5,6\n", "line 2 has 3 values"),
        ("a,b\nu,v,w\nx,y,z\n", "line 2 has 3 values"),
        (b"a\n\xc3\xa9\n\xe9\n", "not UTF-8"),
        (b"\xef\xbb\xbfa\nb\n\xff\n", "line 3 is not valid utf-8"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "gzip"),
    ],
)
def test_damage_is_named(load, content, message):
    with pytest.raises(SnapshotError, match=message):
        load(content)


def test_windows_1252_is_read_with_a_warning(load):
    with pytest.warns(UserWarning, match="Windows-1252.*'Zoë'"):
        assert load(CLEAN.encode("cp1252")).to_pylist() == ROWS


def test_lines_that_are_more_than_a_title_are_left_out_with_a_warning(load):
    with pytest.warns(UserWarning, match="above line 2"):
        assert load("Who,,What,\n" + CLEAN).to_pylist() == ROWS


def test_a_title_as_wide_as_the_table_is_told_by_the_gap_below_it(load):
    with pytest.warns(UserWarning, match="above line 3"):
        assert load("Sales, north\n\nid,x\n1,a\n").to_pylist() == [{"id": 1, "x": "a"}]
    with pytest.warns(UserWarning, match="line 4 has '\\?'"):
        assert load("id,x\n1,a\n\n?,b\n2,c\n")["x"].to_pylist() == ["a", "b", "c"]


def test_a_doubtful_header_over_text_is_pointed_out(load):
    with pytest.warns(UserWarning, match="line 1 was taken for the header"):
        assert load("Group,\na,b\nx,y\n").schema.names == ["Group", "column_2"]


def test_shapes_of_table(load):
    assert load(",a\n0,x\n").to_pylist() == [{"column_1": 0, "a": "x"}]
    assert load("a,,c\n1,x,3\n").to_pylist() == [{"a": 1, "column_2": "x", "c": 3}]
    assert load("a,b\n").schema.names == ["a", "b"]
    assert load("Title\n\na\n1\n \n2\n").to_pydict() == {"a": [1, 2]}
    with pytest.warns(UserWarning, match="empty lines, such as line 2"):
        assert load("a\n\n1\n2\n").to_pydict() == {"a": [1, 2]}
    assert load("a\nx\ny\n").to_pydict() == {"a": ["x", "y"]}
    assert load("a,b\n,\n1,2\n").to_pydict() == {"a": [None, 1], "b": [None, 2]}
    assert load("Title\na,b,c\nx,y,z\n").to_pylist() == [{"a": "x", "b": "y", "c": "z"}]


@pytest.mark.usefixtures("small_blocks")
def test_late_values_change_the_type_of_the_whole_column(load):
    content = "a,b,c,d\n" + "1,10,,5\n" * 200 + ",,,\n" * 100 + "2.5,010,7,x\n"
    with pytest.warns(UserWarning, match="line 302 has 'x' in column 'd'"):
        rows = load(content).to_pylist()
    assert len(rows) == 301
    assert rows[0] == {"a": 1.0, "b": "10", "c": None, "d": "5"}
    assert rows[-1] == {"a": 2.5, "b": "010", "c": 7, "d": "x"}


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("seed", range(8))
def test_random_text_survives(load, seed):
    rng = random.Random(seed)
    rows = [
        [n, *("".join(rng.choices('ab é😀",;\t\n\r\ufeff', k=rng.randint(1, 12))) for _ in "xy")]
        for n in range(100)
    ]
    text = io.StringIO()
    csv.writer(text, delimiter=rng.choice(",;\t")).writerows([["n", "x", "y"], *rows])
    table = load(text.getvalue().encode(rng.choice(["utf-8", "utf-16"])))
    assert [list(row.values()) for row in table.to_pylist()] == rows


def test_long_values_with_line_breaks_do_not_hide_the_table(load):
    text = "one, two; three, four\n" * 20_000
    assert load("n,text\n" + f'1,"{text}"\n' * 3).to_pylist() == [{"n": 1, "text": text}] * 3


def test_a_schema_says_how_to_read_each_column(tmp_path):
    (source := tmp_path / "a.csv").write_text("a,b,c,d\n007,12,0.1,1.10\n")
    schema = Schema(
        {
            "a": Field("uint8"),
            "b": Field("text"),
            "c": Field("float32"),
            "d": Field("decimal(5, 2)"),
        }
    )
    snapshot.convert(source, tmp_path / "out", schema=schema)
    with snapshot.open(tmp_path / "out") as snap:
        assert snap.schema == schema
        assert snap[0] == {"a": 7, "b": "12", "c": np.float32(0.1), "d": Decimal("1.10")}
    source.write_text("a,b,c,d\n1,x,1,1\n1.5,x,1,1\n")
    with pytest.raises(SnapshotError, match="line 3 has '1.5' in column 'a', which is not uint8"):
        snapshot.convert(source, tmp_path / "other", schema=schema)


def test_files_of_a_folder_share_their_types(tmp_path):
    (folder := tmp_path / "parts").mkdir()
    (folder / "b.csv").write_text("y;x\n02;2.5\n")
    (folder / "a.csv").write_text("x,y\n1,1\n")
    snapshot.convert(folder, tmp_path / "out")
    with snapshot.open(tmp_path / "out") as snap:
        assert list(snap) == [{"x": 1.0, "y": "1"}, {"x": 2.5, "y": "02"}]


@pytest.mark.parametrize("date_format", ["dd/mm/yyyy", "%d/%m", "%d/%d/%Y", "%Q/%Y"])
def test_a_date_format_that_cannot_give_a_date_is_refused(load, date_format):
    with pytest.raises(ValueError, match="date_format is"):
        load("day,n\n01/02,1\n", date_format=date_format)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("content", "options", "warning", "kept"),
    [
        ("a\n1\n\n3\n", {}, "line 3", [1, None, 3]),
        ("a\n\n1\n\n", {}, "line 2", [None, 1, None]),
        ("\n1\n", {"header_line": 0}, "line 1", [None, 1]),
        ('a\n"x"\n""\n\ny\n', {}, "line 4", ["x", "", None, "y"]),
        ("a\n" + "1\n" * 300 + "\n" * 300, {}, "line 302", [1] * 300 + [None] * 300),
        ("a,b\n1,\n2,x\n,y\n,\n", {}, "bare delimiters", [1, 2, None, None]),
    ],
    ids=["between", "around", "no header", "text", "many", "last row"],
)
def test_empty_rows_that_may_be_nulls_are_pointed_out(load, end, content, options, warning, kept):
    content = content.replace("\n", end)
    with pytest.warns(UserWarning, match=f"{warning}.*keep_empty_rows=True") as said:
        table = load(content, **options)
    assert len(said) == 1
    assert table[0].to_pylist() == (kept[:-1] if "," in content else [*filter(_is_value, kept)])
    assert load(content, keep_empty_rows=False, **options) == table
    assert load(content, keep_empty_rows=True, **options)[0].to_pylist() == kept


def _is_value(cell):
    return cell is not None


def test_an_empty_line_within_quotes_is_text(load):
    assert load('a\n"x\n\ny"\n').to_pydict() == {"a": ["x\n\ny"]}


def test_values_taken_for_titles_are_pointed_out(load):
    with pytest.warns(UserWarning, match="above line 4 were left out"):
        assert load("a\nx\n\ny\n1\n2\n").to_pydict() == {"y": [1, 2]}


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        (",0,1\n0,0.5,0\n1,0,2\n", {}, {"column_1": [0, 1], "0": [0.5, 0], "1": [0, 2]}),
        (",0\nx,5\ny,6\n", {}, {"column_1": ["x", "y"], "0": [5, 6]}),
        (",2020\n0,5\n1,6\n", {}, {"column_1": [0, 1], "2020": [5, 6]}),
        (",column_1\n0,x\n", {}, {"column_1_": [0], "column_1": ["x"]}),
        ("sep=:\nTitle\na:b\n1:2\n", {"header_line": 3}, {"a": [1], "b": [2]}),
        ("# x\n1,2\n3,4\n", {"header_line": 0}, {"column_1": [1, 3], "column_2": [2, 4]}),
    ],
)
def test_headers_as_programs_write_them(load, content, options, expected):
    assert load(content, **options).to_pydict() == expected


def test_a_row_that_numbers_the_columns_is_a_header_only_above_fractions(load):
    with pytest.warns(UserWarning, match="numbers the columns"):
        assert load("0,1\n0.5,0.0\n").to_pydict() == {"0": [0.5], "1": [0.0]}
    for content in ("0,1\n5,0\n", ",1,2\n7,3,4\n"):
        with pytest.raises(SnapshotError, match="looks like data"):
            load(content)


def offered(load, content, options):
    """The options, with their values, that the error or warning about this file names."""
    with pytest.raises((SnapshotError, UserWarning)) as raised:
        load(content, **options)
    pairs = re.findall(r"(\w+)=('[^']*'|\[[^]]*\]|\d+|False)", str(raised.value))
    return [{name: ast.literal_eval(value)} for name, value in pairs]


FEBRUARY, JANUARY = dt.date(2024, 2, 1), dt.date(2024, 1, 2)
LONG_NAME = "x" * 100


@pytest.mark.parametrize(
    ("content", "options", "results"),
    [
        ("a\n01/02/2024\n", {}, [[FEBRUARY], [JANUARY]]),
        ("a\n31.01.2024\n", {}, [[dt.date(2024, 1, 31)]]),
        ("a\n1/31/24 1:30 PM\n", {}, [[dt.datetime(2024, 1, 31, 13, 30)]]),
        ("a\n1-Feb-2024\n", {}, [[FEBRUARY]]),
        ("a\n2024-02-28\n2024-02-30\n", {}, [["2024-02-28", "2024-02-30"]]),
        (
            "a\n01/02/2024\n01/13/2024\n",
            {"date_format": "%d/%m/%Y"},
            [["01/02/2024", "01/13/2024"]],
        ),
        ('a\n"1,234"\n', {}, [[1234], [1.234]]),
        ('a\n"8,20"\n', {}, [[8.2]]),
        ("a\n1 234\n", {}, [[1234], [1234]]),
        ("a\n10.0.0.1\n", {}, [["10.0.0.1"]]),
        ("a\n1.5\n", {"decimal": ","}, [["1.5"]]),
        ("b;a\n1;1.234\n", {}, [[1234], [1.234]]),
        ("b,a\nNA,1\n2,?\n3,null\n", {}, [[1, None, None]]),
        ("a\n1\n-\n2\n?\n", {"null_values": ["-"]}, [[1, None, 2, None]]),
        ("b,a\nx,kg\ny,1\nz,2\n", {}, [[None, 1, 2], [1, 2]]),
        ("b,a\n$10,$20\n", {"text_columns": ["b"]}, [["$20"]]),
        (f"{LONG_NAME}\n$20\n", {}, [["$20"]]),
        ("text\nhi\tyou\nso\tlong\n", {}, [["long"], ["hi\tyou", "so\tlong"]]),
        ("Title\nx,2\ny,4\n", {}, [[2, 4], ["x,2", "y,4"]]),
        ("a\nx\ny, z\n", {}, [["x", "y, z"], []]),
        ("a\n2\n1,5\n1,6\n1,7\n", {"decimal": ","}, [[6, 7], [2, 1.5, 1.6, 1.7]]),
        ("0,1\n0.5,0.0\n", {}, [[0.0], [1.0, 0.0]]),
        ("Who,,What,\n" + CLEAN, {}, [["01234", "90210"]]),
        ("a\nZoë\n".encode("cp1252"), {}, [["Zoë"]]),
    ],
)
def test_following_the_advice_settles_the_matter(load, content, options, results):
    choices = offered(load, content, options)
    assert [load(content, **options | c).columns[-1].to_pylist() for c in choices] == results
