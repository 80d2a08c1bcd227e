"""From a question to an answer: brief, plan, check, run, repair, answer.

`loop` drives a stored question, `planner` decides each next move, `brief` builds what the model reads, and `reply`
reads what it wrote. The words themselves are in `prompts/`.
"""
