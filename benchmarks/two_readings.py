"""Asks ten questions about the Chinook database that each have two fair readings, and tries every switch.

    python -m benchmarks.two_readings chinook.sqlite results.json

A question counts if its answer gives one reading's figure, and one switch gives an answer with the other's. The
questions and their readings are model-written. The model is Anthropic's, at ANTHROPIC_BASE_URL if that is set.
"""

import argparse
import json
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import anthropic

from planloom import AnthropicModel, Engine

SOLD = "SELECT SUM(InvoiceLine.UnitPrice * Quantity) FROM InvoiceLine JOIN Track USING (TrackId)"
QUESTIONS = {
    "What percentage of our tracks were composed by Steve Harris alone?": (
        "SELECT 100.0 * SUM(Composer = 'Steve Harris') / COUNT(*) FROM Track",
        "SELECT 100.0 * SUM(Composer = 'Steve Harris') / COUNT(Composer) FROM Track",
    ),
    "What is the average sale to Germany?": (
        "SELECT AVG(Total) FROM Invoice WHERE BillingCountry = 'Germany'",
        "SELECT SUM(Total) / COUNT(DISTINCT CustomerId) FROM Invoice WHERE BillingCountry = 'Germany'",
    ),
    "How much revenue has rock music brought in?": (
        f"{SOLD} JOIN Genre USING (GenreId) WHERE Genre.Name = 'Rock'",
        f"{SOLD} JOIN Genre USING (GenreId) WHERE Genre.Name LIKE '%Rock%'",
    ),
    "How long is a typical track, in minutes?": (
        "SELECT AVG(Milliseconds) / 60000.0 FROM Track",
        "SELECT Milliseconds / 60000.0 FROM Track ORDER BY 1 LIMIT 1 OFFSET (SELECT COUNT(*) / 2 FROM Track)",
    ),
    "How many albums does an artist have on average?": (
        "SELECT 1.0 * COUNT(*) / (SELECT COUNT(*) FROM Artist) FROM Album",
        "SELECT 1.0 * COUNT(*) / COUNT(DISTINCT ArtistId) FROM Album",
    ),
    "How many people report to Andrew Adams?": (
        "SELECT COUNT(*) FROM Employee WHERE ReportsTo = 1",
        "SELECT COUNT(*) FROM Employee WHERE ReportsTo IS NOT NULL",
    ),
    "What share of our sales is in the USA, as a percentage?": (
        "SELECT 100.0 * SUM(Total * (BillingCountry = 'USA')) / SUM(Total) FROM Invoice",
        "SELECT 100.0 * SUM(BillingCountry = 'USA') / COUNT(*) FROM Invoice",
    ),
    "How many songs do we have in the catalog?": (
        "SELECT COUNT(*) FROM Track",
        "SELECT COUNT(*) FROM Track WHERE MediaTypeId <> 3",
    ),
    "How many tracks did Jimmy Page compose?": (
        "SELECT COUNT(*) FROM Track WHERE Composer LIKE '%Jimmy Page%'",
        "SELECT COUNT(*) FROM Track WHERE Composer = 'Jimmy Page'",
    ),
    "How many tracks does a playlist have on average?": (
        "SELECT 1.0 * COUNT(*) / (SELECT COUNT(*) FROM Playlist) FROM PlaylistTrack",
        "SELECT 1.0 * COUNT(*) / COUNT(DISTINCT PlaylistId) FROM PlaylistTrack",
    ),
}


def place_of(figure, text):
    """Where the text first gives the figure, rounded to no fewer than two digits, or None."""
    for found in re.finditer(r"\d[\d,]*(?:\.(\d+))?", text):
        number = float(found[0].replace(",", ""))
        if number == round(figure, len(found[1] or "")) and abs(number - figure) <= 0.02 * figure:
            return found.start()
    return None


def reading_of(figures, text):
    """Which of the figures an answer leads with."""
    places = {number: place for number, figure in enumerate(figures) if (place := place_of(figure, text)) is not None}
    return min(places, key=places.get, default=None)


def trial(engine, question):
    figures = [next(iter(engine.sql(sql, source="music")[0].values())) for sql in QUESTIONS[question]]
    answer = engine.ask(question)
    first, switches = reading_of(figures, answer.text), []
    for assumption in answer.assumptions:
        for choice in (each for each in assumption.choices if each != assumption.value):
            amended = engine.amend(answer.id, params={assumption.name: choice})
            switch = {"name": assumption.name, "choice": choice, "answer": amended.text}
            switches.append(switch | {"reading": reading_of(figures, amended.text), "calls": amended.usage.model_calls})
    return {
        "question": question,
        "figures": figures,
        "answer": answer.text,
        "plan": answer.plan and answer.plan.source,
        "reading": first,
        "switches": switches,
        "is_one_switch_away": first is not None and any(each["reading"] == 1 - first for each in switches),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("database", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--model", default="claude-sonnet-5-6")
    options = parser.parse_args()
    model = AnthropicModel(options.model, client=anthropic.Anthropic(timeout=3600))
    with (
        tempfile.TemporaryDirectory() as workspace,
        Engine(workspace, sources={"music": options.database.resolve()}, model=model, router=False) as engine,
        ThreadPoolExecutor(len(QUESTIONS)) as pool,
    ):
        results = list(pool.map(partial(trial, engine), QUESTIONS))
    options.results.write_text(json.dumps(results, indent=1, default=str), encoding="utf-8")
    print(f"{sum(result['is_one_switch_away'] for result in results)} of {len(results)} are one switch away")


if __name__ == "__main__":
    main()
