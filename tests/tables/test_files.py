import gzip
import io
import sys

import numpy as np
import pandas as pd
import pytest

from shrinkage.errors import InputError
from shrinkage.tables.encoding import encode
from shrinkage.tables.files import read_table

CLEAN = 'y,area,city\n1.5,1200,Köln\n-2.25,80,"Rome, EUR"\n1003.5,2345,Köln\n'
VALUES = {"y": [1.5, -2.25, 1003.5], "area": [1200, 80, 2345], "city": ["Köln", "Rome, EUR", "Köln"]}


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "data [1].csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return read


SPELLINGS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows": CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode()),
    "title": "Sales,,\n,,\n" + CLEAN,
    "notes": "# Exported: today\n\n# by; hand\r\n" + CLEAN,
    "long notes": '# a, b, c, d, e, f; "g\n' * 300 + "# a, b, c\n" + CLEAN,
    "NumPy header": "# notes\n# " + CLEAN,
    "empty rows": CLEAN.replace("Köln\n", "Köln\n\n  \n,,\n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator on the rows": CLEAN.replace("\n", ",\n").replace("city,", "city"),
    "tabs": "y\tarea\tcity\n1.5\t1200\tKöln\n-2.25\t80\tRome, EUR\n1003.5\t2345\tKöln\n",
    "German": "y;area;city\n1,5;1.200;Köln\n-2,25;80;Rome, EUR\n1.003,5;2.345;Köln\n",
    "French": "y;area;city\n1,5;1\u202f200;Köln\n\u22122,25;80;Rome, EUR\n1\xa0003,5;2 345;Köln\n",
    "thousands": 'y,area,city\n1.5,"1,200",Köln\n-2.25,80,"Rome, EUR"\n"1,003.5","2,345",Köln\n',
    "pandas index": pd.DataFrame(VALUES).to_csv(),
    "R row names": 'y,area,city\na,1.5,1200,Köln\nb,-2.25,80,"Rome, EUR"\nc,1003.5,2345,Köln\n',
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, spelling):
    assert read(SPELLINGS[spelling]).to_pydict() == VALUES


def test_parquet_spreadsheets_and_standard_input(tmp_path, monkeypatch):
    frame = pd.DataFrame(VALUES, index=[7, 3, 4])
    frame.to_parquet(tmp_path / "data.parquet")
    with pd.ExcelWriter(tmp_path / "data.xlsx") as book:
        pd.DataFrame({"Read me": ["Data follow"]}).to_excel(book, sheet_name="Notes", index=False)
        frame.to_excel(book, sheet_name="Sales", startrow=2, startcol=1, index=False)
        frame[["y", "area"]].to_excel(book, sheet_name="Other", index=False)
    (tmp_path / "data.csv.gz").write_bytes(SPELLINGS["gzip"])
    for name in ("data.parquet", "data.xlsx", "data.csv.gz"):
        assert read_table(tmp_path / name).to_pydict() == VALUES
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO((tmp_path / name).read_bytes())))
        assert read_table("-").to_pydict() == VALUES
    assert read_table(tmp_path / "data.xlsx", sheet="other").column_names == ["y", "area"]
    with pytest.raises(InputError, match="Did you mean 'Sales'"):
        read_table(tmp_path / "data.xlsx", sheet="Sale")


def test_true_numbers_among_decimal_commas_in_a_spreadsheet(tmp_path):
    pd.DataFrame({"a": [2.293, "1,5", "1.000,5"], "b": [1, 2, 3]}).to_excel(tmp_path / "a.xlsx", index=False)
    assert read_table(tmp_path / "a.xlsx")["a"].to_pylist() == [2.293, 1.5, 1000.5]


@pytest.mark.parametrize("title", ["", "Report, 2024\n"])
def test_decimal_commas_are_not_taken_for_separators(read, title):
    assert read(title + "y;x\n1,5;2,5\n3,5;4,5\n").to_pydict() == {"y": [1.5, 3.5], "x": [2.5, 4.5]}


def test_a_very_wide_file_with_a_title(read):
    header, row = ",".join(f"gene_number_{j}" for j in range(7000)), ",".join(["1.5"] * 7000)
    assert read(f"Title\n\n{header}\n{row}\n{row}\n").shape == (2, 7000)


def test_ambiguous_numbers_need_the_decimal_mark(read):
    with pytest.raises(InputError, match=r"'1\.200' in column 'x'.*`decimal`"):
        read("y;x\n1;1.200\n2;80\n")
    assert read("y;x\n1;1.200\n2;80\n", decimal=",")["x"].to_pylist() == [1200, 80]
    assert read("y;x\n1;1.200\n2;80\n", decimal=".")["x"].to_pylist() == [1.2, 80]
    with pytest.raises(InputError, match=r"'1,200' in data row 1.*`decimal`"):
        encode(read('y,x\n1,"1,200"\n2,80\n'), roles={"target": "y"})


def test_a_stray_word_far_down_is_named(read):
    table = read("y,x\n" + "1,2.5\n" * 5000 + "1,oops\n")
    with pytest.raises(InputError, match="'x' has 'oops' in data row 5001"):
        encode(table, roles={"target": "y"})


def test_a_row_of_missing_values_keeps_its_place(read):
    assert read("a,b\n1,2\nNA,NA\n,\n3,4\n")["a"].to_pylist() == [1, None, 3]


def test_codes_and_missing_words_can_be_kept(read):
    table = read("code,land\n1.10,NA\n1.1,DE\n007,?\n", categorical="Code", na_values=["?"])
    assert table.to_pydict() == {"code": ["1.10", "1.1", "007"], "land": ["NA", "DE", None]}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_asked_for(read, encoding):
    with pytest.raises(InputError, match="`encoding`"):
        read(CLEAN.encode(encoding))
    assert read(CLEAN.encode(encoding), encoding=encoding).to_pydict() == VALUES


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("1.5,2\n3,4\n", "column names"),
        (CLEAN + "4,5\n", "'4,5' does not have"),
        (CLEAN + "4,5,a,b\n", "'4,5,a,b' does not have"),
        (SPELLINGS["gzip"][:-12], "Cannot read"),
        ('y,x\n1,"a\n2,b\n3,c\n', "never closed"),
        (b"PK\x03\x04 and no more", "spreadsheet"),
        (b"PAR1 and no more", "Cannot read"),
    ],
)
def test_a_broken_file_is_refused_with_the_cause(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


def test_random_damage_never_escapes_as_another_error(read):
    random = np.random.default_rng(0)
    refused = 0
    for _ in range(150):
        content = bytearray(CLEAN.encode())
        for position in random.integers(len(content), size=3):
            content[position] = random.choice(list(b',"\n\r\0 .-\xff'))
        try:
            encode(read(bytes(content)), roles={"target": "y"}, missing="impute")
        except InputError:
            refused += 1
    assert 0 < refused < 150


def test_one_column_with_decimal_commas(read):
    assert read("dose\n1,5\n\n-2,25\n4\n").to_pydict() == {"dose": [1.5, -2.25, 4]}
    assert read("dose\n1,234\n", decimal=",").to_pydict() == {"dose": [1.234]}
    with pytest.raises(InputError, match="decimal mark or a thousands separator"):
        read("dose\n1,234\n2,500\n")


def test_a_row_of_totals_is_refused(read):
    rows = "city,y,x,z\n" + "".join(f"{'ab'[i % 2]},{i}.5,{2 * i},{i % 3}\n" for i in range(1, 7))
    for last in ("Total,24,,", ",24,42,6", "all,24,42,1"):
        with pytest.raises(InputError, match="last row holds the totals of 'y'"):
            read(rows + last)
    for last in ("a,24,3,1", "Total,3.5,2,1"):  # a coincidence, and a place called Total
        assert len(read(rows + last)) == 7
