import ast
from dataclasses import dataclass

import pytest

from planloom.models import FunctionModel


@dataclass
class Trial:
    run: object
    requests: list

    @property
    def value(self):
        self.run.raise_for_status()
        return ast.literal_eval(self.run.output)

    @property
    def error(self):
        assert self.run.error.type == "PrimitiveError"
        return self.run.error.message


@pytest.fixture
def evaluate(make_engine):
    """Runs a plan that prints one expression. `reply` is the model's function, or the text that it always gives."""

    def run(expression, reply, *, id=None, window=None, cache=True, **settings):
        requests = []

        def answer(request):
            requests.append(request)
            return reply(request) if callable(reply) else reply

        model = FunctionModel(answer, id=id)
        model.context_window = window
        return Trial(make_engine(model=model, **settings).run(f"print(repr({expression}))", cache=cache), requests)

    return run
