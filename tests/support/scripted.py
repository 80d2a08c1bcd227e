"""A model whose replies the test writes in advance."""

from planloom import FunctionModel


class Script:
    """Gives its `replies` in order, and keeps the `requests`. Call it to add replies.

    A reply may be a function of the request, or an exception to raise. `by_purpose` holds standing replies, as in
    `classify="bug"`. A request that gets one is not kept.
    """

    def __init__(self, *replies, id=None, **by_purpose):
        self.replies, self.requests, self._by_purpose = list(replies), [], by_purpose
        self.model = FunctionModel(self._reply, id=id)

    def __call__(self, *replies):
        self.replies += replies

    @property
    def prompts(self):
        return [request.prompt for request in self.requests]

    @property
    def prompt(self):
        return self.requests[-1].prompt

    def next_reply(self):
        return self.replies.pop(0)

    def _reply(self, request):
        if request.purpose in self._by_purpose:
            reply = self._by_purpose[request.purpose]
        else:
            self.requests.append(request)
            reply = self.next_reply()
        if isinstance(reply, Exception):
            raise reply
        return reply(request) if callable(reply) else reply
