"""Each layout is read from a CSV file and from a sheet. In the texts, " / " ends a row."""

import csv
from datetime import date

import pytest

from planloom.data.files.formats import TableLocation, readers
from planloom.values.tables import to_rows
from tests.support.files import workbook


def as_saved(cell):
    """As a spreadsheet stores what is typed into it."""
    for read in (int, float, date.fromisoformat):
        try:
            return read(cell)
        except ValueError:
            pass
    return cell or None


@pytest.fixture(params=["csv", pytest.param("xlsx", marks=pytest.mark.slow)])
def read(request, tmp_path):
    """Gives each table as its rows in the same spelling, with its findings."""

    def read(text):
        lines = [line.strip("~") for line in text.split(" / ")]
        path = tmp_path / f"t.{request.param}"
        if request.param == "csv":
            path.write_text("\n".join(lines) + "\n")
        else:
            workbook(path, S=[list(map(as_saved, row)) for row in csv.reader(lines)])
        part, found = TableLocation(path), []
        for position in range(len(readers.headers(part))):
            table, findings = readers.read(part._replace(position=position))
            rows = [table.column_names, *(row.values() for row in to_rows(table))]
            found.append((" / ".join(",".join(map(spelt, row)) for row in rows), findings))
        return found

    return read


def spelt(cell):
    return "" if cell is None else f"{cell:g}" if isinstance(cell, float) else str(cell)


SALES = "region,sales / North,10 / South,20"
BANK = "date,payee,amount / 2025-03-01,Rent,-900 / 2025-03-02,Pay,2000"


@pytest.mark.parametrize(
    ("text", "table", "note"),
    [
        (f"Sales report / {SALES}", SALES, "Sales report"),
        (f"Acme Ltd / Sales, 2025 / ~ / ~ / {SALES}", SALES, "Acme Ltd"),
        (f"{SALES} / Source: the ledger", SALES, "Source: the ledger"),
        (f"{SALES} / Source:,the ledger", SALES, "Source: the ledger"),
        (f"{SALES} / * provisional, / † revised,", SALES, "† revised"),
        (f"{SALES} / All figures are unaudited and may change.", SALES, "All figures are unaudited and may change."),
        (f"{SALES} / ~ / Prepared by,Jane / Approved by,Bob", SALES, "Approved by: Bob"),
        (f"Account:,12345 / Currency:,EUR / ~ / {BANK}", BANK, "Account: 12345"),
        (f"Account,12345 / Currency,EUR / {BANK}", BANK, "Currency: EUR"),
        (f"Bank,Acme / Account number,12345 / Opening balance,100 / ~ / {BANK}", BANK, "Bank: Acme"),
        (f"Bank,Acme / Account number,12345 / Opening balance,100 / {BANK}", BANK, "Bank: Acme"),
        (f"Statement / From,2025-03-01,To,2025-03-31 / {BANK}", BANK, "Statement"),
        (f"Kontonummer,123 / Zeitraum,März / Inhaber,Max / ~ / {BANK}", BANK, "Inhaber: Max"),
        (f"Account,Currency,Period / 123,EUR,March / ~ / {BANK}", BANK, "123: EUR, March"),
        (f"What,,Sum / Opening balance,,5 / Ending balance,,9 / Credits,,4 / ~ / {BANK}", BANK, "Credits: 4"),
        (f"{BANK} / Closing balance,,1100", BANK, "Closing balance: 1100"),
        (f"{BANK} / ~ / Closing balance,,1100 / End of statement", BANK, "End of statement"),
        (f"{BANK} / For information only", BANK, "For information only"),
        (f"{BANK} / ~ / For information only, not advice.", BANK, "For information only, not advice."),
        ("Staff / ~ / name,city / Ada,Oslo / Bo,Lima / ~ / As of May", "name,city / Ada,Oslo / Bo,Lima", "As of May"),
        ("Staff / name,city,team / Ada,Oslo,A", "name,city,team / Ada,Oslo,A", "Staff"),
        ("Sales / ~ / region,sales / ~ / North,10 / ~ / ~ / South,20", SALES, "Sales"),
        ("~ / ,Sales / ,region,sales / ,North,10 / ,South,20", SALES, "Sales"),
        ("region,sales / North,10 / ~ / Page 1 of 2 / region,sales / South,20", SALES, "Page 1 of 2"),
        ("region,sales,, / North,10,,Prices exclude VAT / South,20,,", SALES, "Prices exclude VAT"),
        ("Scores / ~ / score / 1 / 2 / ~ / Source: us", "score / 1 / 2", "Source: us"),
    ],
)
def test_text_around_a_table_becomes_its_notes(read, text, table, note):
    ((found, findings),) = read(text)
    assert (found, findings.doubts) == (table, [])
    assert note in findings.notes


@pytest.mark.parametrize(
    "text",
    [
        "name,amount / Ada,1 / Bo,2 / Carol,",
        "name,amount / Ada, / Bo,2 / Cy,5",
        "review,score / It was very good indeed.,5 / It was not what I had hoped for.,",
        "name,city / Ada,Oslo / Bo, / ,Lima",
        "region,2023,2024 / North,2020,15 / South,7,2021",
        "product,2025-01-31,2025-02-28 / Bolt,1,2 / Nut,4,4",
        "account,balance / Cash,5 / Bank,7",
        "name,value / Period,5 / Date,7 / Account,9",
        "item,amount / Total Wine,45 / Soap,3 / Total care kit,7 / Tea,9",
        "date,payee,amount / 2025-03-01,Shell,10 / 2025-03-02,BP,20 / 2025-03-03,Total Energies,45 / 2025-03-04,BP,1",
        "id,n / 1,1 / 2,2 / 3,3",
        "size,weight / m,5 / l,7",
        "a,b / x,y",
        "name / Ada / Total / Bo",
        "task,note / Call,Note: he is away / Mail,Source: web",
    ],
)
def test_a_clean_table_is_left_alone(read, text):
    ((found, findings),) = read(text)
    assert (found, findings.notes, findings.doubts) == (text, [], [])


STAFF = "team,people,cost / Ops,7,70 / Law,2,40 / IT,3,35"


@pytest.mark.parametrize(
    ("text", "tables"),
    [
        (f"{SALES} / ~ / {STAFF}", [SALES, STAFF]),
        (f"{STAFF} / ~ / {SALES}", [STAFF, SALES]),
        (f"{SALES} / ~ / {BANK}", [SALES, BANK]),
        (f"Sales / {SALES} / Staff / {STAFF}", [SALES, STAFF]),
        (f"{SALES} / ~ / team,people / Ops,7", [SALES, "team,people / Ops,7"]),
        (f"{SALES} / ~ / team,2024,2025 / Ops,7,8", [SALES, "team,2024,2025 / Ops,7,8"]),
        (f"{SALES} / Total,30 / ~ / Source: us / ~ / Staff / ~ / {STAFF} / Total,12,145", [SALES, STAFF]),
        (f"{SALES} / ~ / name,city / Ada,Oslo / Bo,Lima", [SALES, "name,city / Ada,Oslo / Bo,Lima"]),
        ("a,b / x,y / ~ / Other / c,d / z,w", ["a,b / x,y", "c,d / z,w"]),
        ("region,sales,,team,people,cost / North,10,,Ops,7,70 / South,20,,Law,2,40 / ,,,IT,3,35", [SALES, STAFF]),
        ("Sales,,,Staff, / region,sales,,team,n / North,10,,Ops,7 / South,20,,IT,3", [SALES, "team,n / Ops,7 / IT,3"]),
        ("region,sales,,year,n / North,10,,2024,7 / South,20,,2025,3", [SALES, "year,n / 2024,7 / 2025,3"]),
        (f"{STAFF} / ~ / region,sales,,item,n / North,10,,Nut,7 / South,20,,,", [STAFF, SALES, "item,n / Nut,7"]),
        ("item,q1,,q2,q3 / Nut,1,,2,3 / Bolt,5,,5,7", ["item,q1,q2,q3 / Nut,1,2,3 / Bolt,5,5,7"]),
        (
            f"2024 / {SALES} / Total,30 / ~ / 2025 / region,sales / North,5 / Total,5",
            ["region,sales,section / North,10,2024 / South,20,2024 / North,5,2025"],
        ),
        (
            f"Report / ~ / Bolts / {SALES} / Nuts / region,sales / North,5",
            ["region,sales,section / North,10,Bolts / South,20,Bolts / North,5,Nuts"],
        ),
        (
            "May,,,June, / region,sales,,region,sales / North,10,,North,5",
            ["region,sales,section / North,10,May / North,5,June"],
        ),
        ("region,sales / North,10 / region,sales / South,20", [SALES]),
        (
            "day,n / Oslo, / 2025-01-01,1 / 2025-01-02,2 / Lima, / 2025-01-01,4",
            ["day,n,section / 2025-01-01,1,Oslo / 2025-01-02,2,Oslo / 2025-01-01,4,Lima"],
        ),
    ],
)
def test_stacked_and_adjacent_tables_are_apart_unless_they_repeat_a_header(read, text, tables):
    assert [found for found, _ in read(text)] == tables


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("Region,2024,,2025, / ,Units,Revenue,Units,Revenue", "Region,2024 Units,2024 Revenue,2025 Units,2025 Revenue"),
        (",2024,,2025, / Region,Units,Revenue,Units,Revenue", "Region,2024 Units,2024 Revenue,2025 Units,2025 Revenue"),
        ("Title / ,Plan,Plan,Real,Real / Region,Q1,Q2,Q1,Q2", "Region,Plan Q1,Plan Q2,Real Q1,Real Q2"),
        ("Region,Units,,Revenue, / ,2024,2025,2024,2025", "Region,Units 2024,Units 2025,Revenue 2024,Revenue 2025"),
        ("Region,Sales,,Cost,Tax / ,Q1,Q2,,", "Region,Sales Q1,Sales Q2,Cost,Tax"),
        (",2025,,, / ,H1,,H2, / Region,A,B,A,B", "Region,2025 H1 A,2025 H1 B,2025 H2 A,2025 H2 B"),
        ("Region,Net\u00a0sales,b,c,d", "Region,Net sales,b,c,d"),
        (",a,b,c,d", "column_1,a,b,c,d"),
    ],
)
def test_a_header_of_several_rows_is_joined(read, header, names):
    ((found, findings),) = read(f"{header} / North,1,100,2,200 / South,9,900,10,1000")
    assert (found, findings.doubts) == (f"{names} / North,1,100,2,200 / South,9,900,10,1000", [])


@pytest.mark.parametrize(
    ("row", "units"),
    [
        (",kg,EUR", {"weight": "kg", "cost": "EUR"}),
        (",,($ thousands)", {"cost": "$ thousands"}),
        ("Unit,[t],%", {"weight": "t", "cost": "%, as written"}),
        (",stone,groats", {"weight": "stone", "cost": "groats"}),
    ],
)
def test_a_row_of_units_is_no_row(read, row, units):
    ((found, findings),) = read(f"item,weight,cost / {row} / Nut,1,2 / Bolt,3,4")
    assert (found, findings.units, findings.doubts) == ("item,weight,cost / Nut,1,2 / Bolt,3,4", units, [])


@pytest.mark.parametrize(
    "rows",
    [
        "2025-03-01,Rent,-900 / 2025-03-02,Pay,2000",
        "Rent,2000,a / Tea,35,b",
        "1,2,3 / 4,5,6",
        "2025-03-01,Rent, / 2025-03-02,Pay,5",
        "Ada,2020,x / Bo,2019,y",
        "2025-03-01,Rent,-900",
    ],
)
@pytest.mark.parametrize("above", ["", "Statement for March / ~ / ", "Account:,123 / "])
def test_a_file_with_no_header_keeps_its_first_row(read, rows, above):
    ((found, findings),) = read(above + rows)
    assert found == f"column_1,column_2,column_3 / {rows}"
    assert "no header" in findings.doubts[0].text


@pytest.mark.parametrize("text", ["size,10,20,30 / S,1,2,4 / M,5,7,8", "team,2025 / Ops,7 / Law,3"])
def test_a_header_that_may_be_data_is_warned_of(read, text):
    ((found, findings),) = read(text)
    assert (found, [doubt.kind for doubt in findings.doubts]) == (text, ["Headers were guessed"])


GROUPS = "region,item,n / North,Nut,10 / North,Bolt,20 / South,Nut,5 / South,Bolt,7"


def subtotalled(north, south, grand):
    return f"region,item,n / North,Nut,10 / North,Bolt,20 / {north} / South,Nut,5 / South,Bolt,7 / {south} / {grand}"


@pytest.mark.parametrize(
    ("text", "table"),
    [
        *((f"{SALES} / {label},30", SALES) for label in ("TOTAL:", "Grand Total", "Total sales", "Summe", "Gesamt")),
        *((f"{SALES} / {label},30", SALES) for label in ("Totale", "Total général", "Totaal", "合計", "Итого", "")),
        (f"{SALES} / ~ / Total,30 / Source: us", SALES),
        (f"{BANK} / Total,,1100", BANK),
        (f"{BANK} / ~ / ,Total,1100", BANK),
        (f"{BANK} / ,,1100", BANK),
        (f"{BANK} / 2025-03-31,Total,1100", BANK),
        ("region,sales / Total,30 / North,10 / South,20", SALES),
        ("year,n / 2024,10 / 2025,20 / Total,30", "year,n / 2024,10 / 2025,20"),
        ("id,name,n / 1,a,10 / 2,b,20 / Total,,30", "id,name,n / 1,a,10 / 2,b,20"),
        ("a,n,price / x,10,4 / y,20,7 / Total,30,6", "a,n,price / x,10,4 / y,20,7"),
        ('a,n,share / x,"$1,000",25% / y,"$3,000",75% / Total,"$4,000",100%', "a,n,share / x,1000,0.25 / y,3000,0.75"),
        ("a,n / x,333 / y,333 / z,333 / Total,1000", "a,n / x,333 / y,333 / z,333"),
        ("a,n / x,5 / y,-5 / Total,0", "a,n / x,5 / y,-5"),
        (subtotalled("Subtotal,,30", "Subtotal,,12", "Total,,42"), GROUPS),
        (subtotalled("North Total,,30", "South Total,,12", "Grand Total,,42"), GROUPS),
        (subtotalled("North,Total,30", "South,Total,12", "Total,Total,42"), GROUPS),
        (subtotalled("Total North,,30", "Total South,,12", "~"), GROUPS),
        (subtotalled(",,30", ",,12", ",,42"), GROUPS),
        (subtotalled("North,,30", "South,,12", "Total,,42"), GROUPS),
    ],
)
def test_a_total_is_set_aside_if_its_label_and_its_sum_agree(read, text, table):
    ((found, findings),) = read(text)
    assert (found, [doubt.kind for doubt in findings.doubts]) == (table, ["Total rows were set aside"])


@pytest.mark.parametrize(
    "text",
    [
        f"{SALES} / Total,31",
        f"{SALES} / Total sales,99",
        f"{SALES} / ,35",
        "region,n / United States,600 / West,100 / South,200 / East,300",
        "region,n / West,100 / South,200 / East,300 / United States,600",
        "date,payee,n / 2025-03-01,Shell,10 / 2025-03-02,BP,20 / 2025-03-03,Total,30 / 2025-03-04,BP,5",
        "name,n / a,1 / b,2 / ,3",
    ],
)
def test_a_row_that_is_a_total_in_only_one_way_stays_with_a_warning(read, text):
    ((found, findings),) = read(text)
    assert (found, [doubt.kind for doubt in findings.doubts]) == (text, ["Rows that may be totals are read as data"])
