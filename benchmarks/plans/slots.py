"""Find the slot values in a request to a voice assistant, given its intent."""

text = param("text", type=str, description="The request")
intent = param("intent", type=str, description="What the request is for")
slots = param("slots", type=list, description="The slots that this intent can have")

# %% Extract each slot's values
schema = {
    "type": "object",
    "properties": {slot: {"type": "array", "items": {"type": "string"}} for slot in slots},
    "required": slots,
}
instructions = (
    f"This request to a voice assistant has the intent {intent}. Copy each slot's values exactly as they are written, "
    "without the words around them. A word belongs to at most one slot. A slot that is not mentioned is an empty list."
)
found = primitives_extract(schema, instructions, text)

# %% Store a row for each value
rows = [{"slot": slot, "value": value} for slot in slots for value in found[slot]]
store_table_artifact("slots", "The request's slot values", rows)
