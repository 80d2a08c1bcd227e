import re
import select
import socket
from pathlib import Path

from playwright.sync_api import expect

from planloom.engine.internal import Internals
from planloom.interfaces import console as package
from tests.interfaces.console.browsing import sign_in
from tests.support.mailbox import Mailbox
from tests.support.samples import TOTALS
from tests.support.server import KEY, serving

STATIC = Path(package.__file__).with_name("static")


def test_markup_stays_text_on_every_page_and_no_image_is_fetched(console, page, planner):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/pixel.png"
        markup = f"<img src={address}><marquee>x</marquee>"
        Path("odd.csv").write_text(f"{markup}\n{markup}\n")
        engine = console.start(model=planner.model, sources={"odd": "odd.csv"}, tools=Mailbox().tools)
        plan = f"""'''{markup}'''
text = param("text", {markup!r}, description={markup!r})
# %% {markup}
store_table_artifact("table", text, [{{text: text}}])
store_text_artifact("note", text, text)
print(text)
"""
        links = f"![pixel]({address}) [bank]({address}) [run](javascript:alert(1)) [near](/v1/status)"
        planner.will(plan=plan, answer=f'{markup}\n\n{links}\n\n<artifact identifier="table" />')
        answer = engine.ask(markup)
        failed, waiting = engine.run(f"raise ValueError({markup!r})"), engine.run(f"send({markup!r})")
        engine.plans.save("saved", plan)
        run, within = answer.runs[0].id, f"?thread={answer.thread}"
        routes = [
            *("/threads", "/runs", "/plans", "/plans/saved", "/catalog", f"/editor?run={run}"),
            *(f"/runs/{each}" for each in (run, failed.id, waiting.id, f"{run}?view=trace", f"{run}/diff/{failed.id}")),
            *(f"/artifacts{each}{within}" for each in ("", "/table", "/note")),
            f"/threads/{answer.thread}",
        ]
        page.set_viewport_size({"width": 380, "height": 800})
        for route in routes:
            page.evaluate("document.querySelector('main').replaceChildren()")
            console.visit(route)
            expect(page.get_by_role("main")).to_contain_text("<marquee>")
            expect(page.locator(".skeleton")).to_have_count(0)
            assert page.locator("main img, marquee").count() == 0, route
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), f"{route} is too wide"

        expect(page.get_by_role("cell")).to_have_text([markup])
        expect(page.locator(".prose")).to_contain_text(f"[Image not loaded: pixel ({address})] bank ({address})")
        anchors = page.locator(".prose p a").evaluate_all("all => all.map(a => [a.href, a.textContent, a.rel])")
        assert {tuple(each) for each in anchors} == {(address, address, "noopener noreferrer")}
        assert select.select([listener], [], [], 0)[0] == []


MARKDOWN = {
    "# Title\n\none\ntwo": "<h3>Title</h3><p>one\ntwo</p>",
    "**a *b* c** `*d*` \\*e\\*": "<p><strong>a <em>b</em> c</strong> <code>*d*</code> *e*</p>",
    "snake_case_name and 2 * 3 * 4": "<p>snake_case_name and 2 * 3 * 4</p>",
    "- a\n  - b\n\n3. c": '<ul><li><p>a</p><ul><li><p>b</p></li></ul></li></ul><ol start="3"><li><p>c</p></li></ol>',
    "```sql\n# <b>\n```\n> said": "<pre><code># &lt;b&gt;</code></pre><blockquote><p>said</p></blockquote>",
    "a | b\n--|--:\nx \\| y | 1": (
        '<div class="card scroll"><table><thead><tr><th>a</th><th class="numeric">b</th></tr></thead>'
        '<tbody><tr><td>x | y</td><td class="numeric">1</td></tr></tbody></table></div>'
    ),
    "See <artifact identifier='x' />.": "<p>See </p><figure></figure>",
    "**a " * 5000: f"<p>{'**a ' * 5000}</p>",
    ">" * 5000: f"{'<blockquote>' * 13}<p>{'&gt;' * 4987}</p>{'</blockquote>' * 13}",
}


def test_markdown_becomes_the_elements_that_it_means(console, page):
    console.start()
    render = """async texts => {
        const { markdown, preload } = await import("/console/lib/markdown.js");
        await Promise.all(texts.map(preload));
        return texts.map(text => markdown(text, () => document.createElement("figure")).innerHTML);
    }"""
    assert page.evaluate(render, list(MARKDOWN)) == list(MARKDOWN.values())


def test_a_session_begins_with_a_key_survives_an_outage_and_ends(console, page):
    console.serve()
    console.expect_refusal(401)
    console.visit("/editor")
    page.get_by_label("Key").fill("wrong")
    console.press("Sign in")
    expect(page.get_by_role("alert")).to_be_visible()
    page.get_by_label("Key").fill(KEY)
    console.press("Sign in")
    page.get_by_label("Step 1", exact=True).fill("Half typed")

    page.context.clear_cookies()
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    expect(page.get_by_text("Your session has ended")).to_be_visible()
    page.get_by_label("Key").fill(KEY)
    console.press("Sign in")
    expect(page.get_by_label("Step 1", exact=True)).to_have_value("Half typed")

    console.expect_refusal("ERR_INTERNET_DISCONNECTED")
    page.context.set_offline(True)
    console.press("Runs")
    expect(page.get_by_text("The connection to the server is lost")).to_be_visible()
    expect(page.get_by_role("button", name="Try again")).to_be_visible()
    page.context.set_offline(False)
    expect(page.get_by_text("The connection to the server is lost")).to_be_hidden()
    expect(page.get_by_text("No runs yet")).to_be_visible()

    console.press("Sign out")
    expect(page.get_by_label("Key")).to_be_focused()
    page.reload()
    expect(page.get_by_label("Key")).to_be_visible()
    assert page.evaluate("sessionStorage.length") == 0


def test_a_page_that_the_server_failed_to_give_is_tried_again(console, page):
    console.start()
    console.expect_refusal(500)
    page.route("**/v1/plans?*", lambda route: route.fulfill(status=500), times=1)
    console.press("Plans")
    console.press("Try again")
    expect(page.get_by_role("heading", name="Saved plans", exact=True)).to_be_visible()


def test_signing_out_leaves_no_draft_although_its_reply_is_lost(console, page):
    console.start()
    console.visit("/editor")
    page.get_by_label("Step 1", exact=True).fill("Half typed")
    assert page.evaluate("sessionStorage.length") == 1

    console.expect_refusal("ERR_CONNECTION_RESET")
    console.expect_refusal(401)
    page.route("**/session", lambda route: (route.fetch(), route.abort("connectionreset")), times=1)
    with page.expect_event("requestfailed", lambda request: request.method == "DELETE"):
        console.press("Sign out")
    page.reload()
    expect(page.get_by_label("Key")).to_be_visible()
    assert page.evaluate("sessionStorage.length") == 0


def test_a_link_signs_in_a_limited_key_which_runs_saved_plans_and_keeps_its_theme(console, page):
    engine = console.serve()
    engine.plans.save("totals", TOTALS)
    _, secret = Internals(engine).keys.create("", "reports", saved_plans_only=True)
    sign_in(page, console.client, secret)
    assert secret not in page.url
    expect(page.get_by_role("navigation", name="Sections").get_by_role("link")).to_have_text(["Plans"])
    console.press("totals")
    console.press("Run")
    expect(page.get_by_role("cell")).to_have_text(["Lima", "20", "Oslo", "12"])

    body = page.locator("body")
    light = body.evaluate("body => getComputedStyle(body).backgroundColor")
    console.press("Use the dark theme")
    page.reload()
    expect(body).not_to_have_css("background-color", light)
    console.press("Use the light theme")
    expect(body).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(body).not_to_have_css("background-color", light)


def test_the_files_need_no_key_and_are_revalidated(engine):
    with serving(engine) as client:
        assert not [path for path in client.get("/v1/openapi.json").json()["paths"] if "console" in path or path == "/"]
        del client.headers["authorization"]
        script = client.get("/console/main.js")
        assert script.headers["content-type"].startswith("text/javascript")
        assert script.headers["cache-control"] == "no-cache"
        assert client.get("/console/main.js", headers={"if-none-match": script.headers["etag"]}).status_code == 304
        assert client.get("/", headers={"if-none-match": script.headers["etag"]}).status_code == 200


def test_no_script_turns_text_into_markup():
    sink = r"(inner|outer|insertAdjacent)HTML|document\.write|DOMParser"
    scripts = list(STATIC.rglob("*.js"))
    assert scripts
    assert [path.name for path in scripts if re.search(sink, path.read_text())] == []
