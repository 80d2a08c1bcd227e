"""The reference: reads a JSON list of programs, runs each in a fork of plain CPython, and prints what each did."""

import io
import json
import os
import sys
import types

import pandas  # noqa: F401  (loaded once, rather than in every fork)


def observe(source):
    output, effects, error = io.StringIO(), [], None

    def effect(value):
        effects.append([output.tell(), repr(value)])
        return value

    module = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(module).update(effect=effect, __annotations__={})
    sys.stdout = sys.stderr = output
    try:
        exec(compile(source, "<plan>", "exec"), vars(module))
    except BaseException as raised:
        if not isinstance(raised, SystemExit) or raised.code:
            error = type(raised).__name__
    return {"output": output.getvalue(), "error": error, "effects": effects}


if __name__ == "__main__":
    for program in json.load(sys.stdin):
        if os.fork() == 0:
            print(json.dumps(observe(program)), file=sys.__stdout__, flush=True)
            os._exit(0)
        os.wait()
