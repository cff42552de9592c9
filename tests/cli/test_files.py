"""Files as people save them give the clean file's table, or a message that names the cause."""

import bz2
import gzip
import io
import warnings
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

import likreg as lr
from likreg.cli.files import FileOptions, Use, read_file

CLEAN = "y,x,g\n1200.5,1,North\n-2.25,2,None\n3.5,,North\n4.75,4,South\n"
TABLE = pd.DataFrame(
    {"y": [1200.5, -2.25, 3.5, 4.75], "x": [1, 2, np.nan, 4], "g": ["North", "None", "North", "South"]}
)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def read_path(path, wanted, categories=(), like=None, **options):
    uses = {name: Use.CATEGORY if name in categories else Use.VALUE for name in wanted}
    return read_file(str(path), uses, FileOptions(**options), like)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "it's [a]*.csv"

    def read(text, wanted=("y", "x", "g"), categories=(), like=None, **options):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_path(path, wanted, categories, like, **options)

    return read


def column(cells, separator=";"):
    return f"v{separator}k\n" + "".join(f'"{cell}"{separator}a\n' for cell in cells)


def assert_is_the_table(table):
    pd.testing.assert_frame_equal(table[["y", "x", "g"]].reset_index(drop=True), TABLE, check_column_type=False)


SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",,", ",NA,").replace(",", "  "),
    "aligned": '\ufeff  y  "x"  g "a  b" \n'
    + "".join(f" {row}  c\n" for row in CLEAN.replace(",,", ",NA,").split()[1:]).replace(",", "   "),
    "byte-order mark": "\ufeff" + CLEAN,
    "line ends": CLEAN.replace("\n", "\r", 1).replace("\n", "\r\n", 2),
    "title": "Results for y, by x and g, 2024\n\n" + CLEAN,
    "padded title": "Results,,\n,,\n" + CLEAN,
    "title with another separator": "Sales, by shop, by year, in euros\n" + EUROPEAN,
    "sep line": "sep=;\n" + EUROPEAN,
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n , ,\n"),
    "padded cells": CLEAN.replace(",", " , ").replace("North", "North\u00a0"),
    "trailing separator": CLEAN.replace("\n", ",\n").replace("g,", "g"),
    "NA": CLEAN.replace(",,", ",NA,"),
    "dot": CLEAN.replace(",,", ",.,"),
    "header case": CLEAN.replace("y,x,g", "Y,X,G"),
    "repeated header": CLEAN.replace("3.5", "y,x,g\n3.5"),
    "decimal comma": EUROPEAN,
    "thousands points": EUROPEAN.replace("1200", "1.200"),
    "thousands spaces": EUROPEAN.replace("1200", "1\u202f200"),
    "accounting": CLEAN.replace("1200.5", '"$1,200.50"').replace("-2.25", "($2.25)"),
    "wide letters": CLEAN.replace("North", "\uff2eorth", 1),
    "typographic minus": CLEAN.replace("-", "−"),
    "cells of several lines": "y,z,x,g\n"
    + "".join(row.replace(",", ',"a\nb",', 1) + "\n" for row in CLEAN.split()[1:]),
    "mess in an unused column": "y,x,g,z\n" + "".join(f'{row},"1,234"\n' for row in CLEAN.split()[1:]),
}
SAME |= {
    "R's write.csv": '"","y","x","g"\n"1",1200.5,1,"North"\n'
    '"2",-2.25,2,"None"\n"3",3.5,NA,"North"\n"4",4.75,4,"South"\n',
    "an unnamed last column": CLEAN.replace("\n", ",see below\n").replace("g,see below", "g,"),
}


@pytest.mark.parametrize("name", SAME)
def test_the_same_table(read, name):
    assert_is_the_table(read(SAME[name]))


@pytest.mark.parametrize("note", ["Source: a survey", "Figures are provisional,,", "(4 rows)", "* revised"])
def test_a_note_below_the_table_is_skipped(read, note):
    with pytest.warns(lr.LikregWarning, match="note below the table, in row 7"):
        assert_is_the_table(read(f"{CLEAN}\n{note}\n"))


def test_a_row_that_the_model_could_use_is_never_a_note(read):
    assert read("name,y,g,z\nAnn,1,a,u\nBob,2,b,u\n*Cy,4,a,\n", ["y", "g"]).y.tolist() == [1, 2, 4]


@pytest.mark.parametrize("last", ["Total,15", "TOTAL,3", "Average,3.75", "Max,8", "All,15", ",15", "Subtotal,15\nE,3"])
def test_a_row_like_a_total_is_never_dropped_unasked(read, last):
    text = f"g,y\nA,1\nB,2\nC,4\nD,8\n{last}\n"
    with pytest.raises(lr.DataError, match="Row 6 .* --totals skip"):
        read(text)
    with pytest.warns(lr.LikregWarning, match="row 6"):
        assert 6 not in read(text, totals="skip").index
    assert 6 in read(text, totals="keep").index


def test_unlabelled_sums_of_numbers_of_both_signs(read):
    with pytest.raises(lr.DataError, match="Row 6 holds the sums"):
        read("y,x\n-5,1\n7,NA\n-2.5,3\n1,4\n0.5,8\n")


def test_rows_are_numbered_as_in_the_file(read):
    assert read("Title\n\n" + CLEAN.replace("3.5", "\n3.5")).index.tolist() == [4, 5, 7, 8]


@pytest.mark.parametrize(
    ("cells", "message", "options", "values"),
    [
        (["1,234", "12"], "'1,234' in row 2.*--decimal", {"decimal": ","}, [1.234, 12]),
        (["12", "1.234"], "'1.234' in row 3.*--decimal", {"decimal": ","}, [12, 1234]),
        (["1,234", "12"], "--decimal", {"decimal": "."}, [1234, 12]),
        (["1", "2", "?"], r"'\?' in row 4, among numbers", {"missing": ["?"]}, [1, 2, np.nan]),
        (
            ["01/02/2024", "03/04/2024"],
            "--day-first",
            {"day_first": True},
            pd.to_datetime(["2024-02-01", "2024-04-03"]),
        ),
        (["01/02/2024"], "'01/02/2024' in row 2", {"day_first": False}, pd.to_datetime(["2024-01-02"])),
        (["EU", "NA"], "'NA' in row 3", {"missing": [""]}, ["EU", "NA"]),
        (["AA", "Aa", "aa"], "--case", {"case": "keep"}, ["AA", "Aa", "aa"]),
        (["SOX2", "Sox2", "wt"], "--case", {"case": "keep"}, ["SOX2", "Sox2", "wt"]),
        (["North", "NORTH", "North.", "North"], "--case", {"case": "merge"}, ["North"] * 4),
        (["EMEA", "NA", "APAC"], "'NA' in row 3.*--missing NA", {"missing": ["NA"]}, ["EMEA", np.nan, "APAC"]),
        (["null", "treated"], "'null' in row 2", {"missing": [""]}, ["null", "treated"]),
        (["yes", "N/A"], "'N/A' in row 3", {"missing": [""]}, ["yes", "N/A"]),
        (["M", "m", "M"], "'m' in row 3", {"case": "merge"}, ["M", "M", "M"]),
    ],
)
def test_an_ambiguity_stops_until_an_option_settles_it(read, cells, message, options, values):
    with pytest.raises(lr.DataError, match=f"Column 'v'.*{message}"):
        read(column(cells), ["v"])
    assert read(column(cells), ["v"], **options).v.equals(pd.Series(values, range(2, len(cells) + 2)).pipe(as_read))
    assert len(read(column(cells), ["k"])) == len(cells)


def as_read(values):
    return values.astype(float) if values.dtype.kind == "i" else values


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1.5", "2,5"], "one decimal mark"),
        (["$1", "€2"], "one unit"),
        (["US$ 1", "CA$ 2"], "one unit"),
        (["1%", "2"], "one unit"),
        (["1.5 kg", "2 kg", "3 kg"], "with a unit"),
        (["1.5 kg", "2.5 lb"], "with a unit"),
        (["EUR 1", "EUR 2"], "with a unit"),
        (["1", "<5", "<5", ">9", "<2"], "among numbers"),
        (["1", "2", "x", "y"], "among numbers"),
        (["13/01/2024", "01/13/2024"], "one order"),
        (["2024-02-30", "2024-02-01"], "not a date"),
        (["2024-13-01", "2024/02/01"], "not a date"),
        (["2024-02-03", "2024-02-01", "soon"], "among dates"),
    ],
)
def test_a_column_at_odds_with_itself_is_never_a_factor(read, cells, message):
    with pytest.raises(lr.DataError, match=message):
        read(column(cells), ["v"])
    assert read(column(cells), ["v"], categories=["v"]).v.tolist() == cells


@pytest.mark.parametrize(
    "spelling", ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%m/%d/%Y", "%d %b %Y", "%B %d, %Y", "%d/%m/%Y %H:%M"]
)
def test_dates(read, spelling):
    dates = pd.to_datetime(["2024-01-02", "1950-12-31"])
    assert read(column(dates.strftime(spelling)), ["v"]).v.tolist() == dates.tolist()


@pytest.mark.parametrize("spelling", ["%d/%m/%y", "%d-%b-%y", "%m/%d/%y %H:%M"])
def test_two_digit_years(read, spelling):
    dates = pd.to_datetime(["2029-01-02", "1930-12-31"])
    with pytest.raises(lr.DataError, match="no century.*--first-year"):
        read(column(dates.strftime(spelling)), ["v"])
    assert read(column(dates.strftime(spelling)), ["v"], first_year=1930).v.tolist() == dates.tolist()


@pytest.mark.parametrize("name", ["sales_to_date", "Day", "date"])
def test_numbers_stay_numbers_whatever_the_column_s_name(read, name):
    for cells in ([45322, 22844], [20240131, 20240199]):
        assert read(f"{name}\n{cells[0]}\n{cells[1]}\n", [name])[name].tolist() == cells
    with pytest.warns(lr.LikregWarning, match="If 20240131 is a date"):
        assert read(f"{name}\n20240131\n", [name])[name].tolist() == [20240131]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["Yes", "No"], ["Yes", "No"]),
        (["TRUE", "false"], [True, False]),
        (["18-24", "25-34", "65+"], ["18-24", "25-34", "65+"]),
        (["1st", "2nd", "3rd"], ["1st", "2nd", "3rd"]),
        (["14.891", "106.025"], [14.891, 106.025]),
        (["12.5%", "50%"], [0.125, 0.5]),
    ],
)
def test_kinds(read, cells, values):
    assert read(column(cells, ","), ["v"]).v.tolist() == values


@given(st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=4), st.sampled_from([".,", ",.", ", ", ".'"]))
def test_any_notation_gives_the_numbers_back(read, cents, marks):
    cells = [f"{value / 100:,.2f}".translate(str.maketrans(".,", marks)) for value in cents]
    assert read(column(cells), ["v"]).v.tolist() == [value / 100 for value in cents]


def test_codes_stay_distinct(read):
    long = ["12345678901234567890", "12345678901234567891"]
    for cells in (["01", "1"], ["1.10", "1.1"], ["1e2", "100"], ["2024-01-02", "2024/01/02"], ["$1", "1"], long):
        assert read(column(cells), ["v"], categories=["v"]).v.tolist() == cells
    assert read(column(["10", "9"]), ["v"], categories=["v"]).v.tolist() == [10, 9]


def test_na_among_numeric_codes_is_missing(read):
    assert read(column(["1.10", "NA", "1.1"]), ["v"], ["v"]).v.dropna().tolist() == ["1.10", "1.1"]


def test_categories_that_differ_in_case_stay_apart(read):
    with pytest.warns(lr.LikregWarning, match="two levels"):
        assert read(column(["ab", "AB"]), ["v"], ["v"]).v.tolist() == ["ab", "AB"]


def test_na_can_be_a_level_beside_a_missing_number(read):
    table = read("g,y\nNA,NA\nEU,2\n,3\n", missing=[""])
    assert table.g.dropna().tolist() == ["NA", "EU"] and table.y.dropna().tolist() == [2, 3]


def test_a_bare_na_among_quoted_text_is_missing(read):
    assert read('"y","g"\n1,"a"\n2,NA\n3,"b"\n').g.dropna().tolist() == ["a", "b"]
    for text in ('"y","g"\n1,"a"\n2,"NA"\n', 'y,g\n1,"Korea, Rep."\n2,NA\n', '"y","g"\n1,a\n2,NA\n'):
        with pytest.raises(lr.DataError, match="--missing NA"):
            read(text)


def test_a_second_file_follows_the_first(read):
    like = pd.DataFrame({"v": ["North", "1", "South", "NA"]})
    assert read(column(["1", "null", "NA"]), ["v"], like=like).v.fillna("?").tolist() == ["1", "?", "NA"]
    with pytest.raises(lr.DataError, match="--case merge"):
        read(column(["north"]), ["v"], like=like)
    assert read(column(["north"]), ["v"], like=like, case="merge").v.tolist() == ["North"]


@pytest.mark.parametrize("before", [2, 500])
@pytest.mark.parametrize("row", ["1,2,5,6", "1,2,5,", "1,2", "1", '"a",' * 50])
def test_an_uneven_row_is_named(read, before, row):
    text = "y,x,z\n" + "1,2,3\n" * before + f"{row}\n3,4,5\n"
    with pytest.raises(lr.DataError, match=f"Row {before + 2} has too (few|many) cells.*--uneven-rows"):
        read(text)
    with pytest.warns(lr.LikregWarning, match=f"Skipped row {before + 2}"):
        assert read(text, uneven_rows="skip").y.tolist() == [1] * before + [3]


@pytest.mark.parametrize(
    "text",
    ["a  x  y\n1  2  3\n   5  6\n7  8  9\n", "x,y,\n1,2,\n3,\n5,6,\n", "g,x,y\np1,1,2\np2,3\n", "g,y\np1,1\np2,2\np3"],
)
def test_a_gap_shifts_no_column(read, text):
    with pytest.raises(lr.DataError, match="too few cells"):
        read(text)


def test_uneven_rows_can_be_read_from_the_left(read):
    assert read("y,x\n1,2\n3\n5,6,\n7,8\n", uneven_rows="keep").x.fillna(0).tolist() == [2, 0, 6, 8]
    with pytest.raises(lr.DataError, match="Row 3 has more cells than the header"):
        read("y,x\n1,2\n3,4,5\n7,8\n", uneven_rows="keep")


@pytest.mark.parametrize(
    "content", [b"y,x\n1,2\n3,4\x005\n", b"y,x\n1,2\n" + bytes(9), "y,x\n1,2\n".encode("utf-16-le")]
)
def test_nul_bytes_are_refused(read, content):
    with pytest.raises(lr.DataError, match="NUL byte"):
        read(content)


@pytest.mark.parametrize(
    "name", ["a.sav", "a.rds", "a.RData", "a.zip", "a.csv.xz", "a.sas7bdat", "a.feather", "a.tar.gz"]
)
def test_a_format_that_is_not_read_is_named(name, tmp_path):
    (tmp_path / name).write_bytes(b"\xfd\x8b")
    with pytest.raises(lr.DataError, match=r"does not read \.\w+ files"):
        read_path(tmp_path / name, ["y"])


def test_encoding_is_never_guessed(read):
    with pytest.raises(lr.DataError, match="--encoding"):
        read("y,g\n1,Zürich\n".encode("cp1252"))
    assert read("y,g\n1,Zürich\n".encode("cp1252"), encoding="cp1252").g.tolist() == ["Zürich"]


@pytest.mark.parametrize(("suffix", "compress"), [(".gz", gzip.compress), (".BZ2", bz2.compress)])
def test_compressed_files(suffix, compress, tmp_path):
    for name, content in [("a.parquet", TABLE.to_parquet(compression="gzip")), ("a.csv", compress(EUROPEAN.encode()))]:
        (path := tmp_path / (name + suffix)).write_bytes(content)
        assert_is_the_table(read_path(path, ["y", "x", "g"]))
    for damaged in (content[:-12], CLEAN.encode()):
        path.write_bytes(damaged)
        with pytest.raises(lr.DataError, match=r"cannot be unpacked.*rename it a\.csv\."):
            read_path(path, ["y", "x", "g"])


@pytest.mark.parametrize("by", ["g", "y", "k"])
def test_a_folder_of_parquet_files_keeps_its_numbers(by, tmp_path):
    TABLE.assign(k=[7, 8, 9, 10]).to_parquet(tmp_path / "all", partition_cols=[by])
    table = read_path(tmp_path / "all", ["y", "x", "g", "k"], format="parquet").sort_values("k")
    assert_is_the_table(table)
    assert table.k.sum() == 34
    with pytest.raises(lr.DataError, match=r"is a folder.*--format parquet"):
        read_path(tmp_path / "all", ["y"])


@pytest.mark.parametrize(
    "text",
    [
        '"y" "x" "g"\n"1" 2.5 1 "North"\n"2" 3.5 2 "South"\n',
        '"y"\t"x"\t"g"\n"1"\t2.5\t1\t\n"2"\t3.5\t2\t\n',
        "y,x,g\nMazda,2.5,1,\nFiat,3.5,2,\n",
    ],
)
def test_row_names_from_r_are_not_taken_for_the_first_column(read, text):
    with pytest.raises(lr.DataError, match="--row-names"):
        read(text)
    assert read(text, row_names=True)[["y", "x"]].to_numpy().tolist() == [[2.5, 1], [3.5, 2]]


def test_a_first_column_like_row_names_can_be_kept(read):
    assert read("y,x\n1,5,\n2,6,\n", row_names=False).y.tolist() == [1, 2]


@pytest.mark.parametrize("kind", ["excel", "parquet", "stata"])
def test_other_formats(read, kind):
    content = io.BytesIO()
    getattr(TABLE.assign(g=TABLE.g + " "), f"to_{kind}")(content)
    assert_is_the_table(read(content.getvalue(), format=kind))
    with pytest.raises(lr.DataError, match=f"cannot be read as {kind}"), warnings.catch_warnings(action="ignore"):
        read(CLEAN, format=kind)


def test_a_declared_order_survives(read):
    levels = pd.Categorical(["low", "high"], ["low", "high"], ordered=True)
    assert read(pd.DataFrame({"g": levels}).to_parquet(), format="parquet").g.cat.categories.tolist() == ["low", "high"]


def workbook(**sheets):
    content = io.BytesIO()
    with pd.ExcelWriter(content, engine="openpyxl") as writer:
        for name, table in sheets.items():
            pd.DataFrame([["A title"]]).to_excel(writer, sheet_name=name, header=False, index=False)
            table.to_excel(writer, sheet_name=name, index=False, startrow=2, startcol=1)
    return content.getvalue()


def test_sheets(read):
    assert_is_the_table(read(workbook(notes=pd.DataFrame({"about": ["this"]}), data=TABLE), format="excel"))
    twice = workbook(old=TABLE.head(2), new=TABLE)
    with pytest.raises(lr.DataError, match="'old', 'new'.*--sheet"):
        read(twice, format="excel")
    assert_is_the_table(read(twice, format="excel", sheet="new"))


def test_a_workbook_s_own_numbers_are_never_thousands(read):
    content = workbook(data=pd.DataFrame({"y": [1.234, 2.125], "x": [1.234, "2,125"]}))
    assert read(content, ["y"], format="excel").y.tolist() == [1.234, 2.125]
    assert read(content, format="excel", decimal=",").x.tolist() == [1.234, 2.125]


@pytest.mark.parametrize("spelling", ["%b %Y", "%B %Y", "%b-%Y", "%m/%Y", "%Y-%m", "%Y %b"])
def test_a_month_is_its_first_day(read, spelling):
    dates = pd.to_datetime(["2024-02-01", "1999-12-01"])
    assert read(column(dates.strftime(spelling)), ["v"]).v.tolist() == dates.tolist()
    with pytest.raises(lr.DataError, match="dates as text"):
        lr.ols("y ~ v", {"y": [1, 2, 4, 3], "v": [*dates.strftime(spelling)] * 2})


@pytest.mark.parametrize(
    "cells", [["10:30", "9:05"], ["1:02:03", "9:05 PM"], ["Jan-24", "Feb-24"], ["3 Jan", "4 Jan"], ["1/2", "3/4"]]
)
def test_times_and_parts_of_dates_are_never_levels_in_silence(read, cells):
    table = {"y": [1, 2, 4, 3], "v": cells * 2}
    for attempt in (lambda: read(column(cells), ["v"]), lambda: lr.ols("y ~ v", table)):
        with pytest.raises(lr.DataError, match=rf"'{cells[0]}'.*factor\(v\)"):
            attempt()
    assert read(column(cells), ["v"], categories=["v"]).v.tolist() == cells
    assert len(lr.ols("y ~ factor(v)", table).coef) == 2


@pytest.mark.parametrize(
    "text",
    [
        "g,y\nTotal,3\nPartial,1\nPartial,7\nTotal,2\n",
        "g,y\nKnee total,3\nHip,1\nKnee total,7\nHip total,2\n",
        "g,y\nMarket 1,3\nDecile 2,1\nMarket 2,4\n",
        "g,y\na,1\nb,2\nb,\n",
        "g,y\n1,1\n2,2\nn/a,\n",
        "g,y,z\n#1,1,a\n#2,2,b\n#3,,b\n",
        "g\ng\nh\ng\n",
        "g,y\ng,y\ng,n\nh,y\n",
        'g,y\n"a\nb",1\n"c\n,""d",2\n',
        "g,y\nAverage,1\nGood,2\nPoor,3\nAverage,2\n",
        'g,y\npipe 5",1\npipe 7",2\n',
        'g,y\n1,a\n2,"b\nc"\n',
        'g, y\n1, "a"\n2, "b"\n',
    ],
)
def test_a_clean_file_keeps_every_row(read, text):
    plain = pd.read_csv(io.StringIO(text), skipinitialspace=True).replace("\n", " ", regex=True)
    pd.testing.assert_frame_equal(read(text, ["g", "."]).reset_index(drop=True), plain, check_dtype=False)


def test_a_row_like_a_header_of_numbers_is_an_observation(read):
    assert len(read("1,2\n3,4\n1,2\n", ["1", "2"])) == 2


def test_a_recurring_total_is_a_level_unless_it_may_be_a_subtotal(read):
    with pytest.raises(lr.DataError, match="Row 4 .* --totals skip"):
        read("g,y\nA,1\nB,2\nTotal,3\nA,4\nB,5\nTotal,9\n")
    with pytest.raises(lr.DataError, match="Row 4 .* --totals skip"):
        read("g,y\nA,1\nB,2\nTotal,1.4\nA,4\nB,5\nTotal,4.4\n", ["y"])
    assert len(read("g,y\nTotal,1\nTotal,2\nTotal,3\nPartial,4\n", ["y"])) == 4


@pytest.mark.parametrize("separator", [",", "\t", " "])
@pytest.mark.parametrize(
    "rows",
    [
        '1,"a,u\n2,b,v\n3,c,w',  # never closed
        '1,"a,u\n2,b,v\n3,"c,w',  # closed by the next stray mark
        '1,"a,u\n2,b,v\n3,c",w',
        '1,",u\n2,",v\n3,c,w',  # ditto marks
        '1,a,"u\n2,b,v"\n3,c,w',
        '1,"a,u\n2,b,"v\n3,c,w',  # closed in another column
    ],
)
def test_a_quotation_mark_swallows_no_rows(read, rows, separator):
    text = f"y,g,z\n0,d,t\n{rows}\n4,e,s\n".replace(",", separator)
    with pytest.raises(lr.DataError, match="quotation mark in row 3.*--no-quotes"):
        read(text, ["y", "g"])
    assert read(text, ["y", "z"], quotes=False).y.tolist() == [0, 1, 2, 3, 4]


def test_lines_like_rows_can_be_one_cell(read):
    assert read('g,y\n"a,\nb",1\nc,2\n', quotes=True).g.tolist() == ["a, b", "c"]


def stata(labels, **columns):
    content = io.BytesIO()
    pd.DataFrame(columns).to_stata(content, value_labels=labels, write_index=False)
    return content.getvalue()


def test_stata_labels_make_a_factor_only_where_every_value_has_one(read):
    labels = {"age": {99: "Refused"}, "kids": {9: "Refused"}, "job": {1: "b", 2: "Other", 3: "Other", 4: "a"}}
    file = stata(labels, age=[30, 99, 41, 30], kids=[0, 1, 2, 1], job=[4, 3, 2, 1])
    table = read(file, ["kids", "JOB"], format="stata")
    assert table.kids.tolist() == [0, 1, 2, 1]
    assert table.JOB.cat.categories.tolist() == ["b", "Other (2)", "Other (3)", "a"]
    with pytest.raises(lr.DataError, match=r"'age' holds 99 in row 2, labelled 'Refused'.*--missing=99.*factor\(age\)"):
        read(file, ["age"], format="stata")
    for mark in ("99", "Refused"):
        np.testing.assert_array_equal(read(file, ["age"], format="stata", missing=[mark]).age, [30, np.nan, 41, 30])
    assert read(file, ["age"], format="stata", codes=True).age.tolist() == [30, 99, 41, 30]
    assert read(file, ["age"], ["age"], format="stata").age.tolist() == [30, "Refused", 41, 30]


@pytest.mark.parametrize("kind", ["csv", "excel", "parquet", "stata"])
def test_missing_codes_in_every_format(read, kind):
    table = pd.DataFrame({"y": [1.5, -999, 2], "k": [-999, 3, 4], "g": pd.Categorical(["a", "b", "Refused"])})
    content = io.BytesIO()
    getattr(table.assign(f=np.float32([1, 2, -9.9])), f"to_{kind}")(content)
    marks = ["-999", "Refused", "-9.899999618530273" if kind == "excel" else "-9.9"]
    got = read(content.getvalue(), ["y", "k", "g", "f"], format=kind, missing=marks)
    assert [got[name].isna().tolist().index(True) for name in "kygf"] == [0, 1, 2, 2]
    assert got[[*"kygf"]].count().tolist() == [2] * 4


def test_codes_stored_as_text_stay_text(read):
    file = pd.DataFrame({"zip": ["01", "10"], "n": ["1", "2"]}).to_parquet()
    assert read(file, ["zip"], format="parquet", codes=True).zip.tolist() == [1, 10]
    table = read(file, ["zip", "n"], format="parquet")
    assert table.zip.tolist() == ["01", "10"] and table.n.tolist() == [1, 2]


def test_a_folder_is_read_in_counting_order_and_whole(tmp_path):
    for k in range(12):
        (tmp_path / f"zip={k % 2:02}").mkdir(exist_ok=True)
        pd.DataFrame({"k": [k]}).to_parquet(tmp_path / f"zip={k % 2:02}" / f"part.{k}.parquet")
    (tmp_path / "_SUCCESS").touch()
    table = read_path(tmp_path, ["k", "zip"], format="parquet")
    assert table.k.tolist() == [0, 2, 4, 6, 8, 10, 1, 3, 5, 7, 9, 11] and set(table.zip) == {"00", "01"}
    pd.DataFrame({"K": [0]}).to_parquet(tmp_path / "zip=01" / "part.12.parquet")
    with pytest.raises(lr.DataError, match="differ in the columns 'K', 'k'"):
        read_path(tmp_path, ["k"], format="parquet")
    assert len(read_path(tmp_path, ["zip"], format="parquet")) == 13


def test_parquet_keeps_long_integers_beside_a_null_and_marks_any_type(read):
    columns = {
        "id": [2**60, 2**60 + 1, None],
        "price": [Decimal("1.5"), Decimal("-9.9"), None],
        "big": [1e20, 1.0, 2.0],
    }
    columns |= {"day": [date(1900, 1, 1), date(2024, 1, 31), None], "n": [Decimal(-9), Decimal(3), Decimal(4)]}
    pyarrow.parquet.write_table(pyarrow.table(columns), content := io.BytesIO())
    table = read(content.getvalue(), list(columns), format="parquet", missing=["-9,9", "1e20", "1900-01-01", "-9"])
    assert table.id.dropna().tolist() == [2**60, 2**60 + 1]
    assert table.count().tolist() == [2, 1, 2, 1, 2]


@pytest.mark.parametrize(
    ("cell", "mark"), [("-9.90", "-9.9"), ("-9,9", "-9.9"), ("-999", "-999.00"), ("-9.999", "-9.999")]
)
def test_a_missing_code_is_a_value_not_a_spelling(read, cell, mark):
    assert read(column([cell, "2"]), ["v"], missing=[mark]).v.count() == 1
    book = workbook(only=pd.DataFrame({"v": [float(cell.replace(",", ".")), 2]}))
    assert read(book, ["v"], format="excel", missing=[mark]).v.count() == 1


def test_a_cell_merged_downwards_belongs_to_each_of_its_rows(read):
    table = pd.DataFrame({"g": [*"aabbb"], "x": range(5), "y": [1.5, 2, 3, 4, 5]})
    table.set_index(["g", "x"]).to_excel(content := io.BytesIO(), startrow=2, startcol=1)
    assert read(content.getvalue(), format="excel").g.tolist() == [*"aabbb"]
    tall = openpyxl.Workbook()
    for row in (["y", "x"], [1, 2], [], [3, 4]):
        tall.active.append(row)
    for cells in ("A2:A3", "B2:B3"):
        tall.active.merge_cells(cells)
    tall.create_sheet("empty")
    tall.create_chartsheet("chart").add_chart(openpyxl.chart.BarChart())
    tall.save(content := io.BytesIO())
    assert read(content.getvalue(), ["y", "x"], format="excel").y.tolist() == [1, 3]


def test_an_open_document_sheet(read):
    TABLE.to_excel(content := io.BytesIO(), engine="odf", startrow=2, startcol=1, index=False)
    assert_is_the_table(read(content.getvalue(), format="excel"))


def test_a_stata_year_is_a_number(read):
    years = pd.DataFrame({"year": pd.to_datetime(["2020-01-01", "2021-01-01"])})
    years.to_stata(content := io.BytesIO(), convert_dates={"year": "ty"})
    assert read(content.getvalue(), ["year"], format="stata").year.tolist() == [2020, 2021]


def stata_column(values, shown_as):
    return stata({}, v=np.array(values, float)).replace(b"%10.0g", shown_as.encode().ljust(6, b"\0"))


@pytest.mark.parametrize(
    ("shown_as", "count", "time"),
    [
        ("%td", 23406, "2024-01-31"),
        ("%-td", -1, "1959-12-31"),
        ("%-d", 366, "1961-01-01"),
        ("%-tw", 53, "1961-01-08"),
        ("%-tm", -1, "1959-12-01"),
        ("%tq", 5, "1961-04-01"),
        ("%th", 3, "1961-07-01"),
        ("%-tc", 23406 * 86_400_000 + 1500, "2024-01-31 00:00:01.5"),
        ("%tC", 23406 * 86_400_000 + 27_000, "2024-01-31"),  # after all 27 leap seconds
        ("%tC", 4565 * 86_400_000 + 1000, "1972-07-01"),  # just after the first
        ("%tC", 86_400_000, "1960-01-02"),
    ],
)
def test_stata_dates(read, shown_as, count, time):
    table = read(stata_column([count, np.nan], shown_as), ["v"], format="stata")
    assert table.v.tolist() == [pd.Timestamp(time), pd.NaT]


@pytest.mark.parametrize("version", [114, 117, 118])
def test_the_encoding_of_an_old_stata_file(read, version):
    def stored(text):
        return text.encode("cp1251").decode("latin-1") if version < 118 else text

    table = pd.DataFrame({"g": [stored("Омск"), ""], "k": pd.Categorical([stored("да"), stored("нет")])})
    table.to_stata(content := io.BytesIO(), version=version)
    table = read(content.getvalue(), ["g", "k"], format="stata", encoding="cp1251")
    assert table.g.dropna().tolist() == ["Омск"] and table.k.tolist() == ["да", "нет"]


@pytest.mark.parametrize("kind", ["parquet", "stata"])
def test_typed_formats_have_only_their_own_nulls(read, kind):
    cells = ["NA", "null", "#N/A", ".", "EU"]
    table = pd.DataFrame({"g": [*cells, None], "x": [*"12345", "NaN"]})
    getattr(table, f"to_{kind}")(content := io.BytesIO())
    assert read(content.getvalue(), ["g"], format=kind).g.dropna().tolist() == cells
    assert read(content.getvalue(), ["g"], format=kind, missing=["NA"]).g.dropna().tolist() == cells[1:]
    with pytest.raises(lr.DataError, match="'NaN' in row 6, among numbers"):
        read(content.getvalue(), ["x"], format=kind)


def test_empty_text_in_parquet_is_a_level(read):
    file = pd.DataFrame({"g": ["", "a"]}).to_parquet()
    assert read(file, format="parquet").g.tolist() == ["", "a"]
    assert read(file, format="parquet", missing=[""]).g.count() == 1


def test_int96_times_do_not_wrap_around(read):
    times = [datetime(1500, 1, 2), datetime(9999, 12, 31)]
    content = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table({"t": times}), content, use_deprecated_int96_timestamps=True)
    assert read(content.getvalue(), ["t"], format="parquet").t.tolist() == times


@pytest.mark.parametrize(
    "kind",
    [pyarrow.timestamp("ms", "Mars/Olympus"), pyarrow.time64("ns"), pyarrow.struct([("t", pyarrow.timestamp("ms"))])],
)
def test_an_unused_parquet_column_stops_nothing(read, kind):
    odd = pyarrow.array([{"t": 2**62} if pyarrow.types.is_struct(kind) else 1], kind)
    pyarrow.parquet.write_table(pyarrow.table({"z": odd, "y": [1.5]}), content := io.BytesIO())
    assert read(content.getvalue(), ["y"], format="parquet").y.tolist() == [1.5]


def test_other_unused_columns_stop_nothing(read):
    for cell in ('"1,5"', "１２", "١٢", "NA"):
        assert read(f"z,y\n{cell},1.125\n{cell},2.125\nA,7.125\n", ["y"]).y.tolist() == [1.125, 2.125, 7.125]
    assert len(read(stata_column([1e300], "%td"), ["y"], format="stata")) == 1
    assert_is_the_table(read(TABLE.set_index("g", drop=False).to_parquet(), format="parquet"))
    assert (
        read(TABLE.set_axis(pd.RangeIndex(2020, 2024, name="t")).to_parquet(), ["t"], format="parquet").t.sum() == 8086
    )


def test_rows_to_predict_follow_the_fitted_columns(read):
    like = pd.DataFrame({"t": pd.to_datetime(["2020-01-01"] * 2), "g": pd.Categorical(["1", "2"]), "x": 1.0})
    assert read("g,x\n2,1\n", ["g"], like=like).g.tolist() == ["2"]
    with pytest.raises(lr.DataError, match="number 2030 in row 2, but held dates"):
        read("t,x\n2030,1\n", ["t"], like=like)
    assert len(read("x\n1\n2\n3\n4\n10\n", ["x"], like=like)) == 5
    assert len(read("town,x\nOld York,1\nBoston,2\nNew York,\n", ["x"], like=like)) == 3
    assert read("plan,x\nA,1\nB,2\nTotal,3\nAverage,1.5\n", ["x"], like=like).x.tolist() == [1, 2, 3, 1.5]


def test_rare_spellings_of_numbers_are_never_levels(read):
    for sign in ("R$", "US$"):
        assert read(column([f"{sign} 1,50", f"{sign}2,25"]), ["v"]).v.tolist() == [1.5, 2.25]
    for cell in ['=""1""', "'1", "1.0D+00", "01JAN2024:10:00:00", "0 days 01:00:00"]:
        with pytest.raises(lr.DataError, match=r"write factor\(v\)"):
            read(column([cell, cell.replace("1", "2")]), ["v"])
