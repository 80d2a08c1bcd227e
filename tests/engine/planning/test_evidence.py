import pytest
from hypothesis import given
from hypothesis import strategies as st

from planloom.engine.planning.inline_data import inline_data
from planloom.engine.planning.number_check import figures_in, unsupported
from planloom.engine.plans.plan import Plan

TOTALS = """<plan>
rows = run_sql("SELECT customer, SUM(total) * 7716.05 AS total, SUM(total) / 240 p FROM orders GROUP BY 1 LIMIT 25")
store_table_artifact("totals", "Totals", rows)
print(-17 * 3)
</plan>"""
IDS = list(range(101, 121))
PEOPLE = [{"name": "Ann", "paid": 31}, {"name": "Bo", "paid": 47}]


@pytest.fixture
def ask(make_shop, script):
    engine = make_shop(router=False, notes="A large order is one above 950.")

    def ask(plan, text, question="Who spent most in the past 45 days?", **options):
        script(*filter(None, [plan, f"<answer>{text}</answer>"]))
        answer = engine.ask(question, **options)
        assert answer.status == "answered" and all(run.status == "succeeded" for run in answer.runs)
        return answer

    return ask


def test_figures_that_the_evidence_holds_and_digits_that_are_no_figures_raise_no_warning(ask):
    text = """acme spent $1,234,568.00, or 1.2M, $1.23 million, 1,235k, about 1,000,000, over 617,000: 66.7%,
    or 67 percent.
    14. It fell by 51 across 2 customers, of at most 25, in 45 days; large means above 950.
    On 2024-03-17 at 14:35, March 28, 19 May 2023 and 12/31/2022: Q3, SKU-8841, #7731, v2.14.3, the 33rd, `x = 77`.
    <artifact identifier="totals" />"""
    assert ask(TOTALS, text).warnings == []


def test_figures_that_nothing_holds_are_named_in_one_warning(ask):
    [warning] = ask(TOTALS, "acme spent $1,234,586, or 1.4M, which is 71.5% over 38 orders.").warnings
    assert "$1,234,586; 1.4M; 71.5%; 38." in warning


@pytest.mark.parametrize(
    ("value", "held", "not_held"),
    [
        (
            2.0837e-15,
            ["2.1e-15", "2.08E\u221215", "2.1 \u00d7 10⁻¹⁵", "2.1 x 10^-15", r"2.1 \times 10^{-15}"],
            ["2.1e-14"],
        ),
        (
            2.0837e-15,
            ["p < 0.0001", "p<.001", "p ≤ 0.05", "below 1e-10", "less than 0.1%"],
            ["p < 1e-20", "p = 0.0001"],
        ),
        (0.0, ["p < 0.0001"], ["p = 0.02"]),
        (0.31, ["p > 0.05", "not significant at the 5% level", "\u03b1 = 0.05", "a 95% CI"], ["p < 0.001", "95%"]),
        (0.667, ["over 50%", "> 0.6", "66,7 %", "0,667", "under 70%"], ["over 80%", "under 50%", "68,7 %"]),
        (1234567.89, ["1.234.567,89 €", "1 234 568", "12,34,568", "1'234'567.89", "1.2e6"], ["1 234 586", "1.3e+06"]),
        (5435, ["$5,435 million", "$5.4 billion", "5.435", "5,435 per 100,000"], ["$5.6 billion", "5,453"]),
    ],
)
def test_a_figure_is_held_however_it_is_written_and_a_wrong_one_is_not(value, held, not_held):
    def alarms(text):
        return unsupported(figures_in(f"It is {text}, overall."), [f"0 {value}"], [])

    assert [text for text in held if alarms(text)] == []
    assert [text for text in not_held if not alarms(text)] == []


@given(st.floats(1e-300, 1e300), st.sampled_from([".1e", ".3E", ".2g", ".4g", ",.2f", ".1%"]))
def test_no_format_of_a_printed_value_raises_an_alarm(value, form):
    assert unsupported(figures_in(f"It is {value:{form}}."), [repr(value)], []) == []


def test_a_tiny_p_value_in_a_table_holds_its_bound(ask):
    plan = "<plan>store_table_artifact('test', 'Test', [{'p': 2.5 ** -37}])</plan>"
    assert ask(plan, "It is significant (p = 1.9e-15, so p < 0.0001).").warnings == []


def test_several_empty_tables_share_one_warning(ask):
    query = "run_sql('SELECT * FROM orders WHERE total < 0')"
    [warning] = ask(f"<plan>for name in 'ab': store_table_artifact(name, 'None', {query})</plan>", "Nobody.").warnings
    assert 'table "a", table "b" are empty' in warning


def test_a_follow_up_may_repeat_what_the_thread_found(ask):
    thread = ask(TOTALS, "acme.").thread
    [warning] = ask(None, "617,284 and 51 in 45 days, not 8,642.", "And globex?", thread=thread).warnings
    assert "holds: 8,642." in warning


def test_a_figure_is_found_at_the_end_of_a_large_table_and_in_text_or_nested_cells(ask):
    sql = (
        "SELECT i * 1000 AS n, 'paid ' || (i * 1000 + 7) AS note, [{'x': i * 1000 + 9}] AS deep FROM range(30001) t(i)"
    )
    plan = f'<plan>store_table_artifact("big", "Big", run_sql("{sql}", frame=True))</plan>'
    [warning] = ask(plan, "29,999,000, 29,999,007, 29,999,009 and 29,999,011 in 30,001 rows.").warnings
    assert "holds: 29,999,011." in warning


def test_an_empty_result_is_a_warning_whether_stored_or_printed(ask):
    query = "run_sql('SELECT * FROM orders WHERE total < 0')"
    [stored] = ask(f"<plan>store_table_artifact('none', 'None', {query})</plan>", "Nobody.").warnings
    [printed] = ask(f"<plan>print({query})</plan>", "Nobody.").warnings
    assert '"none" is empty' in stored and "result is empty" in printed


def test_typed_data_is_a_warning_unless_the_user_gave_it(ask):
    plan = f"<plan>rows = {PEOPLE}\nstore_table_artifact('paid', 'Paid', rows)</plan>"
    [warning] = ask(plan, "Bo.").warnings
    assert warning.startswith("Line 1 of the plan has 4 values typed")
    assert ask(plan, "Bo.", "Ann paid 31 and Bo 47. Who paid more?").warnings == []


@pytest.mark.parametrize(
    "code",
    [
        f"ids = {IDS}",
        f"store_chart_artifact('c', 'C', spec, {PEOPLE})",
        f"run_sql('SELECT * FROM orders WHERE id IN {tuple(IDS)}')",
        "pd.DataFrame({'name': ['Ann', 'Bo'], 'paid': [31, 47]})",
        f"rows = {PEOPLE * 4}",
        "text = " + repr("Ann,31\n" * 8),
    ],
)
def test_data_is_found_in_each_form_that_it_is_typed_in(code):
    assert [line for line, _ in inline_data(Plan(code), "")] == [1]


@pytest.mark.parametrize(
    "code",
    [
        f"labels = {[f'Label {n}' for n in IDS]}\nprimitives_classify('Sort', rows, labels, examples={PEOPLE * 4})",
        f"codes = {IDS}\nschema = {{'enum': codes}}\nprimitives_extract(schema, 'Find', text)",
        f"store_chart_artifact('c', 'C', {{'values': {IDS}}}, rows)",
        f"ids = param('ids', {IDS})",
        "tiers = [(0, 'low'), (100, 'middle'), (1000, 'high')]\nweights = {'gold': 3, 'silver': 2}",
        f"columns = {[f'column_{n}' for n in IDS]}",
    ],
)
def test_settings_and_small_lookups_are_not_data(code):
    assert list(inline_data(Plan(code), "")) == []
