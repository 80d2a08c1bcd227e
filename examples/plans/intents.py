"""Label each customer message with its intent, and score the labels.

Assumes: the source `messages` has the columns `text` and `category`, as Banking77's files do.
"""

# %% Read the messages
messages = run_sql("SELECT text, category FROM messages")
intents = sorted({message["category"] for message in messages})

# %% Classify them
labels = primitives_classify("What does this customer want?", [message["text"] for message in messages], intents)
rows = [{**message, "label": label} for message, label in zip(messages, labels, strict=True)]
store_table_artifact("intents", "Messages with their intents", rows)

# %% Compare with the known categories
right = sum(row["label"] == row["category"] for row in rows)
print(f"{right:,} of {len(rows):,} labels are right ({right / len(rows):.1%}).")
