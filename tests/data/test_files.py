"""Files as people save them."""

import csv
import gzip
import re

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import digits, regression_data, seeds

import bayescoin as bc
from bayescoin.data import cells, files, tables

CLEAN = pd.DataFrame(
    {"größe cm": [1.5, 2.25, 1200.0], "kind": ["a b", "c", "a b"], "ok": [1.0, 0.0, 1.0]}
)
NAMES = list(CLEAN)


def opened(path, wanted=(), labels=(), **options):
    kind = {".xlsx": cells.Workbook, ".parquet": files.Parquet}.get(path.suffix, cells.Text)
    return kind(path, wanted, labels, files.Reading(**options))


def read(tmp_path, content, wanted=NAMES, name="data[1].csv", **options):
    (path := tmp_path / name).write_bytes(
        content if isinstance(content, bytes) else content.encode()
    )
    return opened(path, wanted, **options).compute().reset_index(drop=True)


@pytest.mark.parametrize("wanted", [NAMES, []])
@pytest.mark.parametrize(
    "content",
    [
        "größe cm,kind,ok\n1.5,a b,1\n2.25,c,0\n1200,a b,1",
        "\ufeffgröße cm;kind;ok\r\n1,5;a b;TRUE\r\n2,25;c;FALSE\r\n1.200,0;a b;TRUE\r\n",
        "größe cm\tkind\tok\n1.5\ta b\t1\n\n2.25\tc\t0\n\t\t\n1200\ta b\t1\n\n",
        'Survey, 2024\n\ngröße cm,kind,ok\n1.5,"a b",1\n2.25,c,0\n"1,200",a b,1\n',
        "Survey;;\n;;\ngröße cm;kind;ok\n1,5;a b;1\n2,25;c;0\n1 200;a b;1\n;;\n",
        ",größe cm,kind,ok\n0, 1.5 , a b ,1\n1,2.25,c,0\n2,1.2E3,a b,1\n",
        "größe cm,kind,ok\r\n1.5,a b,1\n2.25,c,0\r\n1200,a b,1\n",
        "sep=|\ngröße cm|kind|ok\n1.5|a b|1\n2.25|c|0\n1200|a b|1\n",
    ],
)
def test_ordinary_variants_read_the_same(tmp_path, content, wanted):
    pd.testing.assert_frame_equal(read(tmp_path, content, wanted), CLEAN)


def test_names_match_in_any_case_and_another_encoding_is_named(tmp_path):
    content = "Größe  CM,KIND,ok\n1.5,a b,1\n2.25,c,0\n1200,a b,1"
    pd.testing.assert_frame_equal(read(tmp_path, content), CLEAN)
    with pytest.raises(bc.InputError, match="--encoding"):
        read(tmp_path, content.encode("cp1252"))


@pytest.mark.parametrize(
    "content", ["speed\n4,5\n5\n6,25\n", "4.5\n5\n6.25\n", "Speeds\n\nspeed\n4.5\n5\n6.25\n"]
)
def test_one_column(tmp_path, content):
    assert read(tmp_path, content, []).to_numpy().tolist() == [[4.5], [5], [6.25]]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('x,y\n"1,234",1\n"2,345",2\n', "--decimal"),
        ("x;y\n1.234;1\n2.345;2\n", "--decimal"),
        ("x,y\n01/02/2024,1\n03/04/2024,2\n", "day or its month"),
        ("x,y\nAdelie,1\nadelie,2\n", "Spell each level one way"),
        ("x,y\na,1\nb,2\nTotal,3\n", "summary"),
        ("1,2\n3,4\n5,6.5\n", "no row that names"),
        ("x,y\n1,2\n3,4,5\n6,7\n", "more"),
        ("", "empty"),
    ],
)
def test_what_is_ambiguous_is_refused(tmp_path, content, words):
    with pytest.raises(bc.InputError, match=words):
        read(tmp_path, content, [])


@pytest.mark.parametrize(
    "dates",
    [
        ("2024-01-31", "2024-02-01"),
        ("31/01/2024", "01/02/2024"),
        ("1/31/2024", "2/1/2024"),
        ("31.01.2024", "01.02.2024"),
    ],
)
def test_dates(tmp_path, dates):
    assert list(tables.numbers(read(tmp_path, "x,y\n{},1\n{},2\n".format(*dates), [])["x"])) == [
        19753,
        19754,
    ]


def test_workbooks_and_parquet(tmp_path):
    with pd.ExcelWriter(tmp_path / "data.xlsx") as book:
        pd.DataFrame({"Notes": ["none"]}).to_excel(book, sheet_name="About", index=False)
        CLEAN.astype({"ok": bool}).to_excel(
            book, sheet_name="Data", index=False, startrow=3, startcol=1
        )
        book.sheets["Data"]["A1"] = "A title"
    CLEAN.to_parquet(tmp_path / "data.parquet")
    for name in ("data.xlsx", "data.parquet"):
        pd.testing.assert_frame_equal(
            opened(tmp_path / name, NAMES).compute().reset_index(drop=True), CLEAN
        )
    with pytest.raises(bc.InputError, match="--sheet"):
        opened(tmp_path / "data.xlsx")


def test_a_file_in_pieces_gives_the_fit_of_the_whole(tmp_path, monkeypatch):
    data = regression_data(9000).sort_values("g")
    data.to_csv(tmp_path / "data.csv", sep=";", decimal=",", index=False)
    monkeypatch.setattr(files, "PIECE", 2048)
    model = bc.LinearRegression("y ~ scale(x) + g")
    assert model.find_MAP(opened(tmp_path / "data.csv")).values.to_dict() == digits(
        model.find_MAP(data).values.to_dict()
    )


def values(tmp_path, content, wanted, **options):
    return read(tmp_path, content, wanted, **options)[wanted].to_numpy().tolist()


@pytest.mark.parametrize("wanted", [["height", "weight"], ["height"], ["weight"]])
@pytest.mark.parametrize(
    "content",
    [
        "height;weight\n1,72;68,5\n1,81;80,2\n",
        "height weight\n1.72   68.5\n  1.81 80.2 \n",
        "Height and weight survey\n\nheight weight\n1,72 68,5\n1,81 80,2\n",
        "Height\nWeight\nheight,weight,note\n1.72,68.5\n1.81,80.2,tall,\n",
        'height,weight,note\r\n1.72,68.5,"two\nlines"\r1.81,80.2,5" taller\r\n',
    ],
)
def test_the_header_is_the_row_that_holds_the_wanted_columns(tmp_path, content, wanted):
    table = pd.DataFrame({"height": [1.72, 1.81], "weight": [68.5, 80.2]})
    assert values(tmp_path, content, wanted) == table[wanted].to_numpy().tolist()


def test_separator_and_skip_settle_the_rest(tmp_path):
    content = "x,y\nnot this one,\nx:y\n1:2\n3:4\n"
    assert values(tmp_path, content, ["x", "y"], separator=":", skip=2) == [[1, 2], [3, 4]]
    assert values(tmp_path, "a;b\nx;y\n1,5;2\n", ["x"], skip=1) == [[1.5]]


def test_a_compressed_file(tmp_path):
    CLEAN.to_csv(tmp_path / "data.csv.gz", index=False)
    assert list(opened(tmp_path / "data.csv.gz", NAMES).compute()[NAMES[0]]) == [1.5, 2.25, 1200]


@pytest.mark.parametrize("strays", [[20], [20, 21], [20, 60], [99]])
def test_a_stray_quote_is_refused_with_its_line(tmp_path, strays):
    rows = [f"{k},{'"' if k in strays else 'ok'}" for k in range(100)]
    with pytest.raises(bc.InputError, match=f"line {strays[0] + 2} .*quote"):
        read(tmp_path, "\n".join(["x,note", *rows]), ["x"])


@pytest.mark.parametrize("row", [100, 2500])
def test_a_column_is_typed_from_all_of_it(tmp_path, monkeypatch, row):
    monkeypatch.setattr(files, "PIECE", 1000)
    above = "x\ty\n" + "1\t2\n" * row
    with pytest.raises(bc.InputError, match=f"line {row + 2}.*--decimal"):
        read(tmp_path, above + "1,234\t2\n", ["x"])
    assert values(tmp_path, above + "1,234\t2,5\n", ["x"])[-1] == [1.234]
    assert values(tmp_path, above.replace("\t", ";") + "1.234;2\n2.5;2\n", ["x"])[-2] == [1.234]
    assert set(read(tmp_path, above + "2\t2\nA\t2\n", ["x"], labels=["x"])["x"]) == {"1", "2", "A"}


def test_long_whole_labels_stay_apart(tmp_path):
    labels = pd.DataFrame({"g": pd.array([2**60 + 1, 2**60 + 2, None]), "y": [1, 2, 3]})
    pq.write_table(pa.table(labels).replace_schema_metadata(), tmp_path / "data.parquet")
    labels.to_csv(tmp_path / "data.csv", index=False)
    for name in ("data.parquet", "data.csv"):
        assert list(opened(tmp_path / name).compute()["g"].dropna()) == [2**60 + 1, 2**60 + 2]


def workbook(tmp_path, column):
    book = openpyxl.Workbook()
    for cell in ["x", *column]:
        book.active.append([cell, "y"])
    book.save(tmp_path / "book.xlsx")
    return tmp_path / "book.xlsx"


def test_a_workbook_s_numbers_never_pass_through_text(tmp_path):
    numbers = [2.125, 3.375, 4.5]
    assert list(opened(workbook(tmp_path, numbers), ["x"], decimal=",").compute().x) == numbers
    assert list(opened(workbook(tmp_path, [*numbers, "1,5"]), ["x"]).compute().x) == [*numbers, 1.5]


@pytest.mark.parametrize("error", ["#DIV/0!", "#REF!"])
def test_a_spreadsheet_s_error_is_named(tmp_path, error):
    with pytest.raises(bc.InputError, match=f"'x' holds '{error}' .row 3"):
        opened(workbook(tmp_path, [1, error, 3]), ["x"]).compute()


@pytest.mark.parametrize("seed", seeds(150, 3000))
def test_a_round_trip_gives_the_same_numbers_or_names_the_line(tmp_path, seed):
    rng = np.random.default_rng(seed)
    n, names = int(rng.integers(1, 30)), list(rng.permutation(["x", "y z", "note", "w"]))
    table = pd.DataFrame(
        {
            name: (rng.normal(size=n) * 10.0 ** rng.integers(-2, 7)).round(rng.integers(5))
            for name in names
        }
    ).assign(note=rng.choice(["a", "b c", "d, e; f", 'say "so"', "g|h\ti", "j\nk"], n))
    wanted = [name for name in names if name != "note"][: rng.integers(1, 4)]
    writer = rng.choice(["pandas", "polars", "csv", "gzip", "workbook", "parquet"])
    separator, decimal = str(rng.choice(list(",;\t| "))), str(rng.choice(list(".,")))
    end, path = str(rng.choice(["\n", "\r\n", "\r"])), tmp_path / "data.csv"
    if writer == "workbook":
        table.to_excel(path := tmp_path / "data.xlsx", index=False, startrow=rng.integers(3))
    elif writer == "parquet":
        table.to_parquet(path := tmp_path / "data.parquet")
    else:
        quoting = csv.QUOTE_ALL if writer == "csv" else csv.QUOTE_MINIMAL
        text = table.to_csv(
            index=False, sep=separator, decimal=decimal, lineterminator=end, quoting=quoting
        )
        if writer == "polars":
            options = {"separator": separator, "line_terminator": end, "quote_style": "non_numeric"}
            text = pl.from_pandas(table).write_csv(decimal_comma=decimal == ",", **options)
        for _ in range(strays := rng.choice([0, 0, 1, 2])):
            at = rng.integers(text.index(end) + len(end), len(text) + 1)
            text = text[:at] + '"' + text[at:]
        path = path.with_suffix(".csv.gz") if writer == "gzip" else path
        path.write_bytes(gzip.compress(text.encode()) if writer == "gzip" else text.encode())
    try:
        found = opened(path, wanted)[wanted].compute().apply(tables.numbers)
    except bc.InputError as error:
        assert re.search(r"line \d", str(error)) and (strays or "--decimal" in str(error))
    else:
        assert found.to_numpy().tolist() == table[wanted].to_numpy().tolist()


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("flip/H/T/T/T", 4),
        ("H/T/T/T", 4),
        ("yes/no/no", 3),
        ("y/0/1/1", 3),
        ("heads/H/H/H", 3),
        ("base/A/C/G/T/A/T/G", 7),
        ("playing card/J/Q/K/A/2/3/K/10", 8),
        ("unit price/$10/$12/20/30/40", 5),
        ("conc/<0.5/ND/1.5/2.5/3.5", 5),
        ("Speeds in May/speed/4.5/5/6", 3),
        ("Throws of a die//face/a/b/a", 3),
        (",x/0,1.5/1,2.5/2,4", 3),
        ("x,/1.5,/2.5,/4,", 3),
        ("NA/1.5/2.5", 3),
    ],
)
def test_one_column_loses_no_row_to_its_header(tmp_path, content, rows):
    assert read(tmp_path, content.replace("/", "\n"), []).shape == (rows, 1)


def test_a_first_value_is_never_taken_for_a_name(tmp_path):
    assert read(tmp_path, "Title\n1.5\n2.5\n", [], skip=1).size == 2
    assert read(tmp_path, "\ufeff1.5\n2.5\n", [], encoding="UTF8").size == 2


def test_numpy_s_header_and_an_address_of_two_lines(tmp_path):
    assert values(tmp_path, "# x y\n1 2\n3 4\n", ["x", "y"]) == [[1, 2], [3, 4]]
    content = 'x,y,home\n1,2,"1 Main St\nSpringfield, IL, 62701"\n'
    assert values(tmp_path, content, ["x", "y"]) == [[1, 2]]
