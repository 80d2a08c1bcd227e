"""Answer a question from the documents in the folder source `handbook`."""

question = param("question", "Do I get my money back if my order is damaged?")
passages = search(question, source="handbook", limit=3)
print(primitives_summarize(f"Answer from these passages only, citing their paths: {question}", passages))
