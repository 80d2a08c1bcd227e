"""The tools and the model of the workspace in `0.1.0.zip`, which that release's server left when it was killed.

It had one worker, inside `hold()` of the job `running`. Every other job in `ids.json` was queued behind that.
"""

from planloom import Engine, FunctionModel, action, tool


def open_engine(folder, sent, wait=lambda: None, is_broken=False):
    @action(timeout=1 if is_broken else None)
    def send(name: str) -> None:
        """Send a message."""
        if is_broken and name == "in doubt":
            wait()
        sent.append(name)

    @tool
    def hold() -> None:
        """Wait."""
        wait()

    @tool
    def flaky() -> str:
        """Fail at first."""
        if is_broken:
            raise RuntimeError("It is down.")
        return "up"

    def reply(request):
        return (
            "<answer>Done.</answer>" if "It succeeded" in request.prompt else '<plan>\n"""Print."""\nprint(1)\n</plan>'
        )

    return Engine(folder, tools=[send, hold, flaky], model=FunctionModel(reply), router=False, actions="allow")
