"""What the planner's requests say of the sources, and what its guide leaves out."""

import pytest

from planloom import Source, action, sandbox
from tests.support.files import sqlite_file

DONE = "<answer>Done.</answer>"
ANIMALS = "ant bee cat dog eel fox gnu hen ibis jay koi lynx mole newt owl pig quail ram seal toad urchin vole wasp yak"


def sources_part(request):
    return request.prompt[: request.prompt.index("</untrusted_data>")]


@pytest.fixture
def first_request(make_shop, script):
    def first_request(question="Totals?", **arguments):
        script(DONE)
        make_shop(**arguments).ask(question)
        return script.requests[-1]

    return first_request


@pytest.fixture
def reports(tmp_path):
    """A folder of files about different things, and a sub-folder of like-shaped ones."""
    (months := tmp_path / "reports" / "sales").mkdir(parents=True)
    for animal in ANIMALS.split():
        rows = "".join(f"{1990 + n},{n * 7},{animal} keeper {n}\n" for n in range(30))
        (months.parent / f"census_{animal}.csv").write_text(f"year,{animal}_count,keeper\n{rows}")
    for month in range(1, 13):
        rows = "".join(f"{name} shop,{month}\n" for name in ANIMALS.split())
        (months / f"month_{month:02}.csv").write_text(f"shop,amount\n{rows}")
    return months.parent


def test_a_tiny_table_is_shown_whole_and_nulls_are_counted(first_request, tmp_path):
    (rates := tmp_path / "rates.csv").write_text("code,rate\nA,1.5\nB,\nC,\nD,4\nE,9\n")
    (people := tmp_path / "people.csv").write_text("email\n" + "".join(f"p{n}@example.com\n" for n in range(9)))
    text = first_request(sources={"rates": rates, "people": people}).prompt
    assert '["A",1.5] ["B",null] ["C",null] ["D",4.0] ["E",9.0]' in text and "2 NULLs" in text
    assert "p8@example.com" not in text


def test_a_files_notes_units_and_doubts_are_told(first_request, tmp_path):
    (path := tmp_path / "sales.csv").write_text(
        'Sales by region\n\nregion,sales,share\nEast,"$1,200.50",60%\nWest,$800.00,40%\nTotal,"$2,000.50",100%\n'
        "\nSource: the ledger\n"
    )
    told = first_request(sources={"sales": path}).prompt
    assert all(part in told for part in ("Sales by region", "Source: the ledger", "Doubts", "Total"))
    assert "($)" in told and "(% as fraction)" in told


def test_without_sampling_nothing_of_a_files_cells_is_told(first_request, tmp_path):
    (path := tmp_path / "pay.csv").write_text("Secret title\n\nname,pay\nAda,10\nBo,20\nCy,30\nDi,40\nEd,withheld\n")
    told = first_request(sources={"pay": path}).prompt
    assert all(text in told for text in ("Secret title", "Ada", 'text because of "withheld"'))
    hidden = first_request(sources={"pay": Source(path, sample=False)}).prompt
    assert "pay VARCHAR" in hidden and not any(text in hidden for text in ("Secret", "Ada", "withheld"))


def test_a_family_is_told_once_with_no_joins_among_its_files(first_request, make_shop, reports):
    text = first_request("Amounts by shop?", sources={"reports": reports}).prompt
    assert "reports.sales (288 rows, unites 12 files)" in text and text.count("sales/month_") == 2
    assert not [
        link for link in make_shop(sources={"reports": reports}).catalog().relationships if "month" in str(link)
    ]


def test_files_of_one_shape_are_not_joined_even_as_separate_sources(make_shop, reports):
    sources = {f"m{n}": reports / "sales" / f"month_0{n}.csv" for n in (1, 2)}
    assert make_shop(sources=sources).catalog().relationships == ()


def test_a_large_folder_has_its_likeliest_files_in_full_and_names_the_rest(first_request, reports):
    (reports / "logo.png").write_bytes(b"")
    text = sources_part(first_request("How many yaks in 2001?", sources={"reports": reports}))
    assert "  yak_count BIGINT from 0 to 203" in text and "logo.png" in text
    assert all(f"reports.census_{animal}" in text for animal in ANIMALS.split()) and len(text) < 3_000


def test_the_catalogs_part_stays_the_same_and_a_table_that_comes_into_use_is_added_after_it(make_shop, script, reports):
    engine = make_shop(sources={"reports": reports})
    script("<plan>print(run_sql('SELECT max(vole_count) FROM reports.census_vole'))</plan>", DONE)
    thread = engine.ask("How many yaks?").thread
    script.requests.clear()
    plan = f"<plan>print(run_sql('SELECT max(wasp_count) FROM reports.census_wasp'), {'x' * 9_000!r})</plan>"
    script("<explore>Look at reports.census_toad.</explore>", DONE, plan, DONE)
    engine.continue_answer(engine.ask("And the others?", thread=thread, review=True).id)

    [part] = {sources_part(request) for request in script.requests}
    assert "vole_count BIGINT from" in part and "wasp_count BIGINT from" not in part
    assert "toad_count BIGINT from" in script.requests[1].prompt and "wasp_count BIGINT from" in script.prompt


def test_the_catalogs_part_stays_the_same_when_a_plan_changes_the_source(make_shop, script, tmp_path):
    path = sqlite_file(tmp_path / "log.sqlite", "CREATE TABLE log (n INTEGER)")
    script("<plan>write_sql('INSERT INTO log VALUES (1)', source='log')</plan>", DONE)
    answer = make_shop(sources={"log": Source(path, writable=True)}).ask("Add one", actions="allow")
    first, second = script.requests
    assert answer.runs[0].status == "succeeded" and first.system == second.system
    assert second.prompt.startswith(first.prompt[: first.prefix]) and first.prefix > len(sources_part(first))


def test_the_guide_leaves_out_what_the_workspace_lacks(first_request, tmp_path):
    @action
    def ring() -> None:
        """Ring the bell."""

    (folder := tmp_path / "papers").mkdir()
    (folder / "manual.md").write_text("# Manual\n\nPress the button.")
    (path := tmp_path / "a.csv").write_text("a\n1\n")
    cases = {
        "SQLite": {},
        "read_cells": {"sources": {"a": path}},
        "NAME.documents": {"sources": {"papers": folder}},
        "views.NAME": {"sources": {}, "views": {"one": "SELECT 1 AS n"}},
        "# Actions": {"sources": {}, "tools": [ring]},
    }
    bare = first_request(sources={}).system
    for text, arguments in cases.items():
        assert text in first_request(**arguments).system and text not in bare


def test_a_view_leads_with_its_description_and_its_query(first_request):
    view = {"sql": "SELECT customer, total * 0.8 AS net FROM shop.orders", "description": "After tax"}
    text = first_request(views={"net_revenue": view}).prompt
    assert text.index("After tax") < text.index("total * 0.8") < text.index("Table shop.orders")


@pytest.mark.parametrize(("is_installed", "told"), [(True, "use scipy"), (False, "is not installed")])
def test_the_planner_is_told_whether_it_has_statistics(first_request, monkeypatch, is_installed, told):
    monkeypatch.setattr(sandbox, "has_stats", lambda: is_installed)
    assert told in first_request().system
