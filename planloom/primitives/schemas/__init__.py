"""The caller's JSON Schema: validating replies against it, and relaxing it to what a provider accepts."""
