"""An MCP client, as an assistant uses one."""

import re

CEILING = 24_000


class Assistant:
    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def call(self, tool, **arguments):
        return self._text(tool, arguments, is_error=False)

    def refused(self, tool, **arguments):
        return self._text(tool, arguments, is_error=True)

    def _text(self, tool, arguments, is_error):
        result = self.portal.call(self.client.call_tool, tool, arguments)
        [content] = result.content
        assert result.is_error == is_error, content.text
        assert len(content.text) < CEILING
        assert content.text.count("<untrusted_data>") == content.text.count("</untrusted_data>")
        return content.text


def run_id(text):
    return re.search(r"run_\w{8,}", text)[0]
