"""A stand-in for a language model, so that the example runs with no key. Its three replies are fixed."""

from pathlib import Path

from planloom import FunctionModel


def scripted_model() -> FunctionModel:
    plan = (Path(__file__).parent / "plans" / "spend.py").read_text()
    revised = plan.replace("quarters' expenses", "quarters' expenses, leaving out rent")
    revised = revised.replace("expenses.Q2)", "expenses.Q2) WHERE Category <> 'Rent'")
    replies = [f"<plan>{plan}</plan>", "<answer>The spend is in the table.</answer>", f"<plan>{revised}</plan>"]
    return FunctionModel(lambda request: replies.pop(0))
