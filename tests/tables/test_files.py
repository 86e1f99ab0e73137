import bz2
import gzip
import io
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from encoded_tables import encode
from pyarrow import csv as arrow_csv

import shrinkage as sh
from shrinkage.errors import InputError
from shrinkage.tables.files import read_table
from shrinkage.tables.schema import Schema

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
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "bzip2": bz2.compress(CLEAN.encode(), 5),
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
    "aligned": 'Sales by town\n\n     y  area city\n   1.5  1200 Köln \n -2.25    80 "Rome, EUR"\n1003.5  2345 Köln\n'
    "  -99.9\nSource: the office of statistics\n",
    "R write.table": '"y" "area" "city"\n"1" 1.5 1200 "Köln"\n"2" -2.25 80 "Rome, EUR"\n"3" 1003.5 2345 "Köln"\n',
    "dollars": 'y,area,city\n$1.50,"$1,200",Köln\n($2.25),$80,"Rome, EUR"\n"$1,003.50","$2,345",Köln\n',
    "euros": "y;area;city\n1,50 €;1.200 €;Köln\n-2,25 €;80 €;Rome, EUR\n1.003,50 €;2.345 €;Köln\n".encode(
        "cp1252"
    ),
    "percentages": 'y,area,city\n150.0%,1200,Köln\n-225%,80,"Rome, EUR"\n100350%,2345,Köln\n',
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


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le"])
def test_the_encodings_of_excel_need_no_option(read, encoding):
    assert read(CLEAN.encode(encoding)).to_pydict() == VALUES
    late = "y,city\n" + "1,Rome\n" * 9360 + "123456,Köln\n"  # the accent lies across 64 kB
    assert read(late.encode(encoding))["city"][-1].as_py() == "Köln"


def test_another_encoding_is_named(read):
    assert read("y,город\n1,2\n".encode("cp1251"), encoding="cp1251").column_names == ["y", "город"]
    with pytest.raises(InputError, match="`encoding`"):
        read(CLEAN.encode("cp1252"), encoding="utf-8")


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


@pytest.mark.parametrize(
    "below",
    [
        "Total,24,42,6\nMean,4,7,1\n",
        "Mean,4,7,1\nTotal,24,42,6\n",
        ",24,42,6\n,4,7,1\n",
        "Average,4.0,7.0,1.0\n",
    ],
)
def test_totals_and_means_are_refused_in_any_order(read, below):
    rows = "city,y,x,z\n" + "".join(f"{'ab'[i % 2]},{i}.5,{2 * i},{i % 3}\n" for i in range(1, 7))
    with pytest.raises(InputError, match="Delete everything below data row 6"):
        read(rows + below)
    for last in ("a,4,7,1", "Average,2.5,3,0"):  # a centre point, and a grade
        assert len(read(rows + last)) == 7


def test_subtotals_and_a_total_on_top_are_refused(read):
    north, south = "north,1.5,2\nnorth,2,7\nnorth,3,1\n", "south,4,1\nsouth,6,2\n"
    with pytest.raises(InputError, match="Data row 4 holds the totals of 'y', 'x'"):
        read(f"region,y,x\n{north}north Total,6.5,10\n{south}south Total,10,3\nGrand Total,16.5,13\n")
    with pytest.raises(InputError, match="Data row 1 holds the totals"):
        read(f"region,y,x\nTotal,16.5,13\n{north}{south}")
    assert len(read(f"region,y,x\n{north}total loss,6.5,3\n{south}")) == 6


@pytest.mark.parametrize("separator", ["\t", ","])
@pytest.mark.parametrize(("column", "second"), [(0, 150), (1, 150), (2, 150), (1, 11), (1, None)])
def test_stray_quotes_are_refused_by_line(read, separator, column, second):
    rows = [["y", "size", "x"], *([f"{i}.5", "large", f"{i % 7}"] for i in range(400))]
    rows[10][column] = '"' + rows[10][column]
    if second:
        rows[second][column] += '"'
    with pytest.raises(InputError, match="quote in line 11 "):
        read("".join(separator.join(row) + "\n" for row in rows))


def test_text_of_several_lines_is_one_cell(read):
    note = "cold, wet, dark\nlate, again, sorry\nso, so, so"
    assert read(f'y,x,note\n1,2,"{note}"\n3,4,"5"" pipe"\n')["note"].to_pylist() == [note, '5" pipe']


@pytest.mark.parametrize("separator", ["\t", "|", ";"])
def test_a_point_that_may_separate_thousands_is_refused_wherever_it_is(read, separator):
    rows = "area,y\n" + "80,3\n" * 300 + "1.150,7\n"
    with pytest.raises(InputError, match=r"'1\.150' in column 'area'.*`decimal`"):
        read(rows.replace(",", separator))
    assert read(rows.replace(",", separator), decimal=",")["area"][-1].as_py() == 1150
    assert read((rows + "2,0.25\n").replace(",", separator))["area"][-2].as_py() == 1.15


@pytest.mark.parametrize("first", ["01234", "94110"])
def test_postal_codes_are_not_amounts(read, first):
    rows = "zip,y\n" + f"{first},1\n10001,2\n" * 150 + "01234,3\n"
    with pytest.raises(InputError, match=r"'01234'.*`categorical"):
        sh.fit(read(rows), "y")
    assert "zip=01234" in sh.fit(read(rows), "y", categorical="zip", lambdas=0, intercept=False).feature_names
    assert Schema(("zip",)).transform(read(rows, new_rows=True))[-1, 0] == 1234
    assert read(rows, numeric="zip")["zip"][-1].as_py() == 1234
    assert read("month,year\n01,2020\n02,2020\n").to_pydict() == {"month": [1, 2], "year": [2020, 2020]}


@pytest.mark.parametrize("form", ["2020/{:02}", "{:02}/2020", "2020M{:02}"])
def test_months_are_dates(read, form):
    with pytest.raises(InputError, match="holds dates"):
        sh.fit(read("month,y\n" + "".join(f"{form.format(i % 5 + 1)},{i}\n" for i in range(30))), "y")


def test_a_file_without_a_header(read):
    rows = "5.1,?,setosa\n4.9,3.0,virginica\n4.7,3.2,setosa\n"
    with pytest.raises(InputError, match="`header=False`"):
        read(rows)
    assert read(rows, header=False, na_values="?").to_pydict()["V2"] == [None, 3.0, 3.2]
    assert read("1,,,,2\n1,2,3,4,5\n", header=False).shape == (2, 5)
    assert read("900,902\n0.1,0.2\n", header=True).column_names == ["900", "902"]
    assert read("sample,900,902\na,0.1,0.2\nb,0.3,0.4\n").column_names == ["sample", "900", "902"]
    years = " 1950 1951\n 1950 -1.5 0.2 0.3\n 1951 0.1 -0.2 1.0\n -99.9\n NAO index from CPC, in units\n"
    assert read(years, header=False).to_pydict()["V2"] == [-1.5, 0.1]


def test_an_index_table_of_noaa(read):
    rows = "YR  NINO3 ANOM NINO4 ANOM\n1982 25.8  0.1  28.0 -0.3\n1983 26.3 -0.2-999.9-999.9\n"
    assert read(rows, na_values=-999.9).to_pydict() == {
        "YR": [1982, 1983],
        "NINO3": [25.8, 26.3],
        "NINO3_ANOM": [0.1, -0.2],
        "NINO4": [28.0, None],
        "NINO4_ANOM": [-0.3, None],
    }
    for last in ("1984", "1984 n/a", "1984 26.1 0.4"):
        with pytest.raises(InputError, match="in line 4"):
            read(rows + last)


def test_a_row_of_units_is_named(read):
    with pytest.raises(InputError, match="holds units"):
        encode(read("y,x\n-,kg\n1.5,2\n2.5,3\n"), roles={"target": "y"})


def test_a_table_on_its_side(read):
    rows = "gene,s1,s2,s3\nBRCA1,1.5,2.5,\nTP53,3,4,5\n"
    with pytest.raises(InputError, match="`transpose=True`"):
        encode(read(rows), roles={"target": "TP53"})
    assert encode(read(rows, transpose=True), roles={"target": "TP53"}, missing="drop").matrix.tolist() == [
        [1.5],
        [2.5],
    ]
    turned = read(rows.replace("gene", "") + "class,a,b,a\n", transpose=True)
    assert turned.to_pydict() == {"BRCA1": [1.5, 2.5, None], "TP53": [3, 4, 5], "class": list("aba")}


def test_empty_rows_can_keep_their_place(read, tmp_path):
    pd.DataFrame({"a": [1, None, 3], "b": [1, None, 3]}).to_excel(tmp_path / "a.xlsx", index=False)
    assert read_table(tmp_path / "a.xlsx", new_rows=True)["a"].to_pylist() == [1, None, 3]
    for rows in ("a,b\n1,2\n,\n \n\n3,4\n", 'a\n1\n""\n3\n', "a\n1\n\n3\n"):
        assert read(rows, new_rows=True)["a"].to_pylist() == [1, None, 3]


def test_arrow_is_given_no_python_object(read, monkeypatch):
    """Its threads would release one while the interpreter shuts down, which aborts the process."""
    calls, parse = [], arrow_csv.read_csv
    monkeypatch.setattr(
        arrow_csv,
        "read_csv",
        lambda *given, **named: calls.append((*given, *named.values())) or parse(*given, **named),
    )
    read(SPELLINGS["empty rows"].encode("cp1252"), encoding="cp1252")
    assert calls
    for file, reading, parsing, _ in calls:
        assert (type(file), reading.encoding, parsing.invalid_row_handler) == (pa.BufferReader, "utf8", None)


@pytest.mark.parametrize(
    ("below", "parses"), [("", 1), ("oops,2\n", 2), (",\n", 2), (" \n,\nNA,NA\noops,2\n,,,\n", 2)]
)
def test_no_file_is_parsed_three_times(read, monkeypatch, below, parses):
    calls, parse = [], arrow_csv.read_csv
    monkeypatch.setattr(arrow_csv, "read_csv", lambda *given: calls.append(given) or parse(*given))
    table = read("a,b\n" + "1.5,2\n" * 300 + below)
    assert (len(table), len(calls)) == (300 + below.count("oops") + below.count("NA,"), parses)
