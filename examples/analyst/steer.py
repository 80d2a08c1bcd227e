"""Steer a plan over an untidy workbook and a database, from a question to a saved plan."""

import os
from pathlib import Path

from scripted import scripted_model

from planloom import Engine

QUESTION = 'What did each region spend each month? Store a table "spend", with the columns region, month and euros.'
MY_STEP = """

# %% Rank the regions
ranking = run_sql("SELECT region, round(sum(euros), 2) AS euros FROM artifacts.spend GROUP BY region ORDER BY 2 DESC")
store_table_artifact("ranking", "Regions by spend", ranking)
"""

if os.environ.keys() & {"PLANLOOM_MODEL", "ANTHROPIC_API_KEY", "OPENAI_API_KEY"}:
    settings = {}
else:
    print("No model is configured, so the planner's replies are scripted.")
    settings = {"model": scripted_model(), "router": False}

with Engine(Path(__file__).parent, **settings) as engine:
    print("\n== What the planner knows")
    print(engine.catalog().describe(QUESTION, 4000))

    answer = engine.ask(QUESTION, review=True)
    while answer.status == "needs_review":  # A repaired plan is reviewed too.
        print("\n== The plan, which has not run")
        print(answer.plan.source)
        if input("Run it? [y/N] ").lower() != "y":
            raise SystemExit("The plan was not run.")
        answer = engine.continue_answer(answer.id)
    if answer.status != "answered":
        raise SystemExit(answer.text)
    first = answer.runs[-1]
    print("\n== The answer")
    print(answer.text, *answer.artifacts["spend"].rows(), *answer.warnings, sep="\n")

    # Edit a step's words, and the model changes the code to match.
    plan = engine.plan_from(answer)
    step = f"# %% {plan.steps[0]}"
    revised = engine.revise(plan.source.replace(step, f"{step}, leaving out rent", 1))

    # Edit the code, and it runs exactly as edited.
    second = engine.run(revised.source.rstrip() + MY_STEP).raise_for_status()
    print("\n== What the two edits changed")
    print(engine.runs.diff(first.id, second.id))

    saved = engine.plans.save("spend", second.plan)
    print(f"\nSaved as version {saved.version}. `planloom run spend` repeats it with no model.")
