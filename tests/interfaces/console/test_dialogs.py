"""A dialog leaves the page the moment it closes, and gives the focus back."""

import pytest
from playwright.sync_api import expect

CLOSINGS = {
    "cancelled": "dialog.querySelector('button[type=button]').click()",
    "escaped": "dialog.requestClose()",
    "left": "dispatchEvent(new Event('planloom:moved'))",
    "signed out": "dispatchEvent(new Event('planloom:signed-out'))",
}


@pytest.mark.parametrize("closing", CLOSINGS.values(), ids=CLOSINGS)
def test_a_dismissed_dialog_is_gone_at_once_and_does_nothing(console, page, closing):
    engine = console.start()
    engine.notes.add("The year starts in April.")
    console.press("Notes")
    console.press("Delete the note")

    assert not page.get_by_role("dialog").evaluate(f"dialog => ({closing}, dialog.isConnected)")
    assert len(engine.notes.list()) == 1


def test_a_dialog_stays_when_its_file_chooser_is_dismissed(console, page):
    console.start()
    console.visit("/artifacts")
    console.press("Upload a file")
    page.get_by_label("File", exact=True).dispatch_event("cancel", {"bubbles": True})
    expect(page.get_by_role("dialog")).to_be_visible()

    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="Upload a file")).to_be_focused()
