"""Scheduling a plan, and seeing what became of it."""

from playwright.sync_api import expect

from tests.support.destinations import wall_clock, webhook
from tests.support.waiting import until


def test_a_plan_is_scheduled_and_its_alert_and_failed_message_are_shown(console, page):
    with webhook() as hook:
        hook.status = 500
        engine = console.start(destinations={"team": f"{hook.url}/secret-path", "other": hook.url})
        engine.plans.save("stock", "alert(f\"<b>Only</b> {param('left', 1)} left\")")
        console.press("Schedules")
        expect(page.get_by_text("No schedules yet")).to_be_visible()
        console.press("New schedule")
        console.press("Next")
        page.get_by_label("When").fill("every day")
        console.expect_refusal(422)
        console.press("Add the schedule")
        expect(page.get_by_text("is not a cron expression")).to_be_visible()
        page.get_by_label("When").fill("@yearly")
        page.get_by_label("Time zone").fill("Asia/Tokyo")
        page.get_by_label("Left").fill("3")
        page.get_by_label("team").check()
        page.get_by_label("only if it raises an alert").check()
        console.look("schedule-new")
        console.press("Add the schedule")
        expect(page.get_by_text("It has not run yet")).to_be_visible()
        [added] = engine.schedules.list()
        assert (added.to, added.only_alerts, added.params, added.timezone) == (
            ["team"],
            True,
            {"left": 3},
            "Asia/Tokyo",
        )

        with wall_clock(added.next_due.isoformat()):
            until(lambda: any(each.error for past in engine.schedules.list()[0].history for each in past.deliveries))
        console.press("Schedules")
        expect(page.get_by_text("1 not delivered")).to_be_visible()
        console.look("schedules")
        console.press("stock")
        expect(page.get_by_text("It answered with the HTTP status 500.")).to_be_visible()
        console.look("schedule")
        assert "secret-path" not in page.content()
        console.press(f"{added.next_due:%Y-%m-%d %H:%M}")
        expect(page.locator(".notice").get_by_text("<b>Only</b> 3 left")).to_be_visible()

        console.visit(f"/schedules/{added.id}")
        console.press("Delete")
        expect(page.get_by_text("Nothing more is started or sent.")).to_be_visible()
        console.press("Delete")
        expect(page.get_by_text("No schedules yet")).to_be_visible()


def test_a_saved_plans_page_schedules_it_even_with_no_destination(console, page):
    engine = console.start()
    engine.plans.save("weekly", "print(1)")
    console.visit("/plans/weekly")
    console.press("Schedule")
    expect(page.get_by_text("Nothing will be sent")).to_be_visible()
    console.press("Add the schedule")
    expect(page.get_by_text("weekly, the latest version")).to_be_visible()
    assert engine.schedules.list()[0].cron == "0 7 * * MON"
