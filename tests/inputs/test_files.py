"""Files as people save them."""

import pandas as pd
import pytest

import bayescoin as bc
from bayescoin.inputs import cells, files, tables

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
    from helpers import digits, regression_data

    data = regression_data(9000).sort_values("g")
    data.to_csv(tmp_path / "data.csv", sep=";", decimal=",", index=False)
    monkeypatch.setattr(files, "PIECE", 2048)
    model = bc.LinearRegression("y ~ scale(x) + g")
    assert model.find_MAP(opened(tmp_path / "data.csv")).values.to_dict() == digits(
        model.find_MAP(data).values.to_dict()
    )
