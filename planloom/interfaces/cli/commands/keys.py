from planloom.interfaces.cli.invocation import Invocation, command


@command()
def list_keys(cli: Invocation) -> None:
    """PLACEHOLDER"""


@command()
def create(cli: Invocation) -> None:
    """PLACEHOLDER"""


@command()
def revoke(cli: Invocation) -> None:
    """PLACEHOLDER"""
