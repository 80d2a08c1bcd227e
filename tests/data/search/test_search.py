import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from planloom import FunctionModel, Source
from planloom.cancellation import Token
from planloom.data import QueryContext, Sources
from planloom.data.search import documents, search
from planloom.data.search.corpus import cut
from planloom.errors import ToolError
from planloom.models import encoder
from planloom.models.local import LocalModel
from tests.support.files import sqlite_file, write_pdf

EXAMPLES = Path(__file__).parents[3] / "examples"
MODEL = LocalModel()


@pytest.fixture
def docs(tmp_path):
    folder = tmp_path / "docs"
    (folder / "sub").mkdir(parents=True)
    markdown = "# Pets\n\n## Cats\n\nKittens purr.\n```\n# comment\n```\n\nDogs\n----\nPuppies bark."
    (folder / "a.md").write_text(markdown)
    (folder / "sub" / "b.html").write_text("<style>secret</style><h1>Cars</h1><p>Engines <b>ro</b>ar &amp; purr.</p>")
    (folder / "c.txt").write_bytes("Café prices. 東京の天気".encode("utf-16"))
    return folder


@pytest.fixture
def shop(tmp_path):
    return sqlite_file(
        tmp_path / "shop.sqlite",
        """
            CREATE TABLE reviews (id INTEGER, city TEXT, score INTEGER, body TEXT);
            INSERT INTO reviews VALUES
                (1, 'Oslo', 1, 'late, late and late again'), (2, 'Rome', 2, 'it came a bit late'),
                (3, 'Rome', 5, 'a lovely warm coat'), (4, 'Oslo', 3, NULL), (5, 'Bern', 2, 'it came a bit late');
            CREATE TABLE staff (note TEXT);
        """,
    )


@pytest.fixture
def find(tmp_path, docs, shop):
    declared = {"docs": docs, "shop": Source(shop, tables=["reviews"]), "few": Source(docs, tables=[])}
    with closing(Sources(declared, cache_dir=tmp_path / "cache")) as sources:

        def find(query, source="docs", where=None, mode="keyword", limit=10, poll=None):
            options = {"source": source, "where": where or {}, "mode": mode, "limit": limit}
            with Token(poll):
                return search(sources, query, **options, model=MODEL, context=QueryContext())

        yield find


@pytest.fixture
def encoded(embedded_model, monkeypatch):
    """Every text that the real encoder is given."""
    texts, encode = [], encoder.Encoder.encode
    monkeypatch.setattr(encoder.Encoder, "encode", lambda self, batch: texts.extend(batch) or encode(self, batch))
    return texts


def column(result, name):
    return [row[name] for row in result.rows]


@pytest.mark.parametrize(
    ("query", "citation"),
    [
        ("kitten", ("a.md", None, "Pets > Cats")),
        ("comment", ("a.md", None, "Pets > Cats")),
        ("barking", ("a.md", None, "Pets > Dogs")),
        ("roar secret", ("sub/b.html", None, "Cars")),
        ("CAFE", ("c.txt", None, None)),
        ("天気", ("c.txt", None, None)),
        ("volcano", ("d.pdf", 2, None)),
    ],
)
def test_a_passage_cites_its_place(find, docs, query, citation):
    write_pdf(docs / "d.pdf", ["Rivers flow", "Volcanoes erupt"])
    result = find(query)
    assert [(row["path"], row["page"], row["heading"]) for row in result.rows] == [citation]
    assert result.warnings == result.doubts == ()


def test_a_document_in_a_code_page_is_found_with_a_warning_every_time(find, docs):
    (docs / "ru.txt").write_bytes("Возврат товара возможен в течение месяца.".encode("cp1251"))
    for result in (find("возврат"), find("возврат")):
        assert column(result, "text") == ["Возврат товара возможен в течение месяца."]
        assert "ru.txt: It is not UTF-8, so it was read as Windows-1251" in result.doubts[0].text


def test_a_word_finds_its_other_forms(find, docs):
    (docs / "d.txt").write_text("Order statuses on the iPhone")
    assert column(find("status"), "path") == column(find("iphones"), "path") == ["d.txt"]


def test_unreadable_files_and_outward_links_are_warnings_every_time(find, docs, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside" / "x.txt").write_text("purr")
    (docs / "link.txt").symlink_to(tmp_path / "outside" / "x.txt")
    (docs / "linked").symlink_to(tmp_path / "outside")
    (docs / "bad.pdf").write_text("purr")
    for result in (find("purr"), find("purr")):
        assert sorted(column(result, "path")) == ["a.md", "sub/b.html"]
        assert sorted(doubt.text.split(": ")[0] for doubt in result.doubts) == ["bad.pdf", "link.txt", "linked"]


@pytest.mark.slow
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=40)
@given(st.text() | st.text('"*():^-+{} NEARORT\0\ud800'))
def test_any_query_is_safe(find, query):
    assert "sub/b.html" in column(find(f"{query} roar"), "path")


@given(st.lists(st.sampled_from(["word ", "End. ", "\n\n", "x" * 700]), max_size=40).map("".join))
def test_passages_are_short_and_lose_nothing(text):
    passages = [passage.text for passage in cut(text)]
    assert all(0 < len(passage) <= 1000 for passage in passages)
    assert "".join("".join(passages).split()) == "".join(text.split())


def test_only_what_changed_is_read_and_embedded_again(find, docs, encoded, monkeypatch):
    assert column(find("automobile", mode="vector"), "path")[0] == "sub/b.html"
    opened, read = [], documents.read
    monkeypatch.setattr(documents, "read", lambda path: opened.append(path.name) or read(path))
    (docs / "a.md").write_text((docs / "a.md").read_text().replace("bark", "howl"))
    (docs / "c.txt").unlink()
    encoded.clear()
    result = find("howl", mode="hybrid")
    assert (opened, encoded) == (["a.md"], ["howl", "Pets > Dogs\nPuppies howl."])
    assert column(result, "text")[0] == "Puppies howl."
    assert "c.txt" not in column(result, "path")


def test_rows_follow_their_table(find, shop, encoded):
    assert column(find("jacket", "shop.reviews", mode="hybrid", limit=1), "id") == [3]
    sqlite_file(
        shop, "DELETE FROM reviews WHERE id = 3; UPDATE reviews SET body = 'fine leather clothing' WHERE id = 4"
    )
    encoded.clear()
    assert column(find("jacket", "shop.reviews.body", mode="vector", limit=1), "id") == [4]
    assert encoded == ["jacket", "fine leather clothing"]


def test_filters_apply_before_the_limit(find):
    assert column(find("late", "shop.reviews.body"), "id") == [1, 2, 5]
    result = find("late", "shop.reviews", {"city": ["Rome", "Bern"], "score": 2}, limit=1)
    assert (column(result, "id"), column(result, "score_2")) == ([2], [2])
    assert column(find("purr", where={"folder": "sub", "type": "html"}, limit=1), "path") == ["sub/b.html"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"source": "doc"}, 'Did you mean "docs"'),
        ({"source": "shop.review.body"}, 'Did you mean "reviews"'),
        ({"source": "shop.reviews.bdy"}, 'Did you mean "body"'),
        ({"source": "shop.staff.note"}, "Its tables are: reviews.$"),
        ({"source": "few"}, "limited to its `tables`"),
        ({"where": {"pth": "a"}}, 'Did you mean "path"'),
        ({"where": {"page": {">": 1}}}, "only equality"),
        ({"mode": "keywords"}, 'Did you mean "keyword"'),
        ({"limit": 0}, "1 or more"),
    ],
)
def test_a_wrong_call_says_what_to_do(find, arguments, message):
    with pytest.raises(ToolError, match=message):
        find("purr", **arguments)


def test_without_the_encoder_hybrid_falls_back_and_vector_gives_the_cure(find, monkeypatch):
    monkeypatch.setattr(encoder, "is_installed", lambda: False)
    result = find("purr", mode="hybrid")
    assert result.rows == find("purr").rows
    assert "keyword only" in result.warnings[0]
    with pytest.raises(ToolError, match=r"planloom\[local\].*pip install .*onnxruntime"):
        find("purr", mode="vector")


def test_searches_at_once_agree_and_a_damaged_index_is_rebuilt(find, tmp_path):
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(find, ["purr"] * 12))
    (index,) = (tmp_path / "cache").glob("search-*")
    index.write_bytes(b"damage" * 1000)
    assert results == [find("purr")] * 12


def test_a_search_that_waits_for_the_index_can_be_cancelled(find, tmp_path):
    expected, polls = find("purr"), count()

    def poll():
        if next(polls) == 20:
            raise TimeoutError

    with closing(sqlite3.connect(*(tmp_path / "cache").glob("search-*"))) as holder:
        holder.execute("BEGIN EXCLUSIVE")
        with pytest.raises(TimeoutError):
            find("purr", poll=poll)
    assert find("purr") == expected


def test_a_plan_searches_only_its_users_sources(make_engine, docs, tmp_path):
    (tmp_path / "tickets.csv").write_text("id,body\n1,printer jam\n2,lost password\n")
    engine = make_engine(sources={"docs": docs, "tickets": tmp_path / "tickets.csv"})
    plan = 'print(json.dumps(search("password", source="tickets.body", mode="keyword")))'
    run = engine.run(f"import json\n{plan}")
    assert [row["id"] for row in json.loads(run.output)] == [2]
    assert [call.kind for call in run.calls] == ["search"]
    refused = engine.as_user("ann", sources=["tickets"]).run('search("purr", source="docs")')
    assert 'No source "docs"' in str(refused.error)


def test_the_example_hands_the_model_its_passages_and_the_planner_learns_of_the_folder(make_engine, encoded):
    requests = []
    model = FunctionModel(lambda request: requests.append(request) or "<answer>Yes.</answer>")
    engine = make_engine(sources={"handbook": EXAMPLES / "handbook"}, model=model)
    engine.run((EXAMPLES / "plans" / "rag.py").read_text()).raise_for_status()
    assert "If an item arrives broken" in requests[-1].prompt
    engine.ask("What is the refund policy?")
    assert 'search(source="handbook")' in requests[-1].prompt
