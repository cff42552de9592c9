"""Files as people save them give the clean file's table, or a message that names the cause."""

import bz2
import gzip
import io
import warnings
from datetime import date
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

import likreg as lr
from likreg.cli.files import FileOptions, read_table

CLEAN = "y,x,g\n1200.5,1,North\n-2.25,2,None\n3.5,,North\n4.75,4,South\n"
TABLE = pd.DataFrame(
    {"y": [1200.5, -2.25, 3.5, 4.75], "x": [1, 2, np.nan, 4], "g": ["North", "None", "North", "South"]}
)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "it's [a]*.csv"

    def read(text, wanted=("y", "x", "g"), categories=(), like=None, **options):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(str(path), wanted, FileOptions(**options), categories=categories, like=like)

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
NOTED = {
    "footer": (CLEAN + "\nSource: a survey\n", "note below the table, in row 7"),
    "final period": (CLEAN.replace("3.5,,North", "3.5,,North."), "'North.' as 'North'"),
    "level case": (CLEAN.replace("3.5,,North", "3.5,,NORTH"), "'NORTH' as 'North'"),
}


@pytest.mark.parametrize("name", SAME)
def test_the_same_table(read, name):
    assert_is_the_table(read(SAME[name]))


@pytest.mark.parametrize("name", NOTED)
def test_the_same_table_with_a_warning(read, name):
    with pytest.warns(lr.LikregWarning, match=NOTED[name][1]):
        assert_is_the_table(read(NOTED[name][0]))


def test_totals(read):
    rows = "g,y\nA,1\nB,2\nC,4\nD,8\n"
    with pytest.warns(lr.LikregWarning, match="rows 6, 7"):
        assert read(rows + "Total,15\nAverage,3.75\n").y.tolist() == [1, 2, 4, 8]
    for last in ("Total,3\n", ",15\n", "Subtotal,15\nE,3\n"):
        with pytest.raises(lr.DataError, match="Row 6 .* --totals skip"):
            read(rows + last)
        with pytest.warns(lr.LikregWarning, match="row 6"):
            assert 6 not in read(rows + last, totals="skip").index
        assert 6 in read(rows + last, totals="keep").index
    assert len(read("g,y\nAverage,1\nGood,2\nPoor,3\nAverage,2\n")) == 4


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
    dates = pd.to_datetime(["2068-01-02", "1969-12-31"])
    with pytest.warns(lr.LikregWarning, match="1969 to 2068"):
        assert read(column(dates.strftime(spelling)), ["v"]).v.tolist() == dates.tolist()


@pytest.mark.parametrize("cell", ["45322", "20240131"])
def test_numbers_in_a_column_called_date(read, cell):
    with pytest.warns(lr.LikregWarning, match="read as dates"):
        assert read(f"start_date\n{cell}\n", ["start_date"]).start_date.tolist() == [pd.Timestamp("2024-01-31")]
    with pytest.warns(lr.LikregWarning, match="read as dates"):
        assert read(f"Day\n{cell}\n", ["Day"]).Day.tolist() == [pd.Timestamp("2024-01-31")]
    assert read(f"updates\n{cell}\n", ["updates"]).updates.tolist() == [float(cell)]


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
    for cells in (["01", "1"], ["12345678901234567890", "12345678901234567891"]):
        assert read(column(cells), ["v"], categories=["v"]).v.tolist() == cells
    assert read(column(["10", "9"]), ["v"], categories=["v"]).v.tolist() == [10, 9]


def test_a_second_file_follows_the_first(read):
    like = pd.DataFrame({"v": ["North", "1", "South"]})
    assert read(column(["1"]), ["v"], like=like).v.tolist() == ["1"]
    with pytest.warns(lr.LikregWarning):
        assert read(column(["north"]), ["v"], like=like).v.tolist() == ["North"]


@pytest.mark.parametrize("before", [2, 500])
@pytest.mark.parametrize("row", ["1,2,5", "1,2,5,6,7"])
def test_a_row_with_too_many_cells_is_named(read, before, row):
    with pytest.raises(lr.DataError, match=f"(Row|line) {before + 2}"):
        read("y,x\n" + "1,2\n" * before + f"{row}\n3,4\n")


def test_encoding_is_never_guessed(read):
    with pytest.raises(lr.DataError, match="--encoding"):
        read("y,g\n1,Zürich\n".encode("cp1252"))
    assert read("y,g\n1,Zürich\n".encode("cp1252"), encoding="cp1252").g.tolist() == ["Zürich"]


@pytest.mark.parametrize(("suffix", "compress"), [(".gz", gzip.compress), (".BZ2", bz2.compress)])
def test_compressed_files(suffix, compress, tmp_path):
    for name, content in [("a.parquet", TABLE.to_parquet(compression="gzip")), ("a.csv", compress(EUROPEAN.encode()))]:
        (path := tmp_path / (name + suffix)).write_bytes(content)
        assert_is_the_table(read_table(str(path), ["y", "x", "g"]))
    for damaged in (content[:-12], CLEAN.encode()):
        path.write_bytes(damaged)
        with pytest.raises(lr.DataError, match=r"cannot be unpacked.*rename it a\.csv\."):
            read_table(str(path), ["y", "x", "g"])


@pytest.mark.parametrize("by", ["g", "y", "k"])
def test_a_folder_of_parquet_files_keeps_its_numbers(by, tmp_path):
    TABLE.assign(k=[7, 8, 9, 10]).to_parquet(tmp_path / "all", partition_cols=[by])
    table = read_table(str(tmp_path / "all"), ["y", "x", "g", "k"], FileOptions(format="parquet")).sort_values("k")
    assert_is_the_table(table)
    assert table.k.sum() == 34
    with pytest.raises(lr.DataError, match=r"is a folder.*--format parquet"):
        read_table(str(tmp_path / "all"), ["y"])


def test_row_names_from_r_are_not_taken_for_the_first_column(read):
    with pytest.raises(lr.DataError, match=r"row\.names = FALSE"):
        read('"y" "x" "g"\n"1" 2.5 1 "North"\n"2" 3.5 2 "South"\n')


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
        'g,y\n"a\nb",1\n"c,\n""d",2\n',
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


def test_an_open_quote_swallows_no_rows(read):
    with pytest.raises(lr.DataError, match="row 3 is never closed"):
        read('y,g\n1,a\n2,"b\n3,c\n')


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
    table = read_table(str(tmp_path), ["k", "zip"], FileOptions(format="parquet"))
    assert table.k.tolist() == [0, 2, 4, 6, 8, 10, 1, 3, 5, 7, 9, 11] and set(table.zip) == {"00", "01"}
    pd.DataFrame({"K": [0]}).to_parquet(tmp_path / "zip=01" / "part.12.parquet")
    with pytest.raises(lr.DataError, match="differ in the columns 'K', 'k'"):
        read_table(str(tmp_path), ["k"], FileOptions(format="parquet"))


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


def test_rows_to_predict_follow_the_fitted_columns(read):
    like = pd.DataFrame({"t": pd.to_datetime(["2020-01-01"] * 2), "g": pd.Categorical(["1", "2"]), "x": 1.0})
    assert read("g,x\n2,1\n", ["g"], like=like).g.tolist() == ["2"]
    with pytest.raises(lr.DataError, match="number 2030 in row 2, but held dates"):
        read("t,x\n2030,1\n", ["t"], like=like)
    assert len(read("x\n1\n2\n3\n4\n10\n", ["x"], like=like)) == 5
    assert len(read("town,x\nOld York,1\nBoston,2\nNew York,\n", ["x"], like=like)) == 3
    with pytest.warns(lr.LikregWarning, match="Total"):
        assert read("plan,x\nA,1\nB,2\nTotal,3\nAverage,1.5\n", ["x"], like=like).x.tolist() == [1, 2, 1.5]


def test_rare_spellings_of_numbers_are_never_levels(read):
    assert read(column(["R$ 1,50", "US$2,25"]), ["v"]).v.tolist() == [1.5, 2.25]
    for cell in ['=""1""', "'1", "1.0D+00", "01JAN2024:10:00:00", "0 days 01:00:00"]:
        with pytest.raises(lr.DataError, match=r"write factor\(v\)"):
            read(column([cell, cell.replace("1", "2")]), ["v"])
