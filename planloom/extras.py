"""The command that adds an extra. Planloom is not on PyPI, so it names the place that this copy came from."""

import json
import shlex
from urllib.parse import unquote, urlsplit

from planloom.errors import redact


def needs_extra(what: str, extra: str) -> str:
    """The sentence that tells a user how to get `what`, which is the subject of "needs"."""
    return f'{what} needs the "{extra}" extra. Add it with `{_command(extra)}`.'


def _command(extra: str) -> str:
    from importlib import metadata

    try:
        installed = metadata.distribution("planloom")
        origin = json.loads(installed.read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:
        origin = {}
    if "url" not in origin:
        return f"cd PLANLOOM_CLONE && pip install '.[{extra}]'"
    pip = "uv pip" if (installed.read_text("INSTALLER") or "").strip() == "uv" else "pip"
    url = redact(origin["url"])
    if vcs := origin.get("vcs_info"):
        wanted = f"planloom[{extra}] @ {vcs['vcs']}+{url}@{vcs['commit_id']}"
    elif url.startswith("file:"):
        wanted = f"{unquote(urlsplit(url).path)}[{extra}]"
    else:
        wanted = f"planloom[{extra}] @ {url}"
    editable = "--editable " if origin.get("dir_info", {}).get("editable") else ""
    return f"{pip} install {editable}{shlex.quote(wanted)}"
