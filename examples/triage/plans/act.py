"""Escalate or close one ticket."""

ticket = param("ticket", type=str)
proposal = param("proposal", type=str)

if proposal == "escalate":
    escalate_ticket(ticket)
elif proposal == "close":
    close_ticket(ticket)
else:
    raise ValueError(f"A proposal is escalate or close, not {proposal}.")
