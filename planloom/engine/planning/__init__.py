"""From a question to an answer: brief, plan, check, run, repair, answer.

`loop` drives a stored question, `planner` decides each next move, `brief` builds what the model reads, and `reply`
reads what it wrote. The words themselves are in `prompts/`.
"""

from planloom.engine.planning.answers import cancel_answer
from planloom.engine.planning.loop import ask, continue_answer
from planloom.engine.planning.planner import write_plan

__all__ = ["ask", "cancel_answer", "continue_answer", "write_plan"]
