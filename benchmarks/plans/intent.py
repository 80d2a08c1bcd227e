"""Label a bank customer's message with its intent.

Assumes: the source `examples` has sample messages of every intent, in the columns `text` and `category`.
"""

text = param("text", type=str, description="The customer's message")

# %% Read the intents and their examples
examples = {}
for row in run_sql("SELECT text, category FROM examples ORDER BY category, text"):
    examples.setdefault(row["category"], []).append(row["text"])

# %% Classify the message
[intent] = primitives_classify("What does this bank customer want?", [text], list(examples), examples=examples)
store_table_artifact("intent", "The message's intent", [{"intent": intent}])
