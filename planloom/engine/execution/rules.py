"""The setting `approvals`: what each action needs before it is made. It is always read as it is now."""

import ast
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from typing import get_args

from planloom.engine.execution.run_config import RunConfig
from planloom.engine.plans.plan import Plan, syntax_tree
from planloom.engine.records import Call
from planloom.engine.session import Session
from planloom.engine.settings import Actions
from planloom.errors import SettingsError, suggest
from planloom.tools import Toolbox

_BUILT_IN_ACTION = "write_sql"


@dataclass(frozen=True)
class Rules:
    by_action: Mapping[str, str] = field(default_factory=dict)

    @property
    def approvers(self) -> dict[str, str]:
        """The actions that need a second person, each with the role of that person."""
        return {name: rule for name, rule in self.by_action.items() if rule not in get_args(Actions)}

    def having(self, rule: str | None) -> list[str]:
        return [name for name, each in self.by_action.items() if each == rule]

    def of(self, action: str, mode: Actions) -> str:
        """`allow`, `ask`, `deny` or a role. An action's own rule takes the place of any mode but `deny`."""
        return mode if mode == "deny" else self.by_action.get(action, mode)

    def in_words(self, names: Container[str]) -> str:
        """For a model that writes plans with these actions."""
        words = {
            "allow": "is made at once",
            "ask": "waits for the user's approval",
            "deny": "is denied, and fails a plan",
        }
        return " ".join(
            f"{name} {words.get(rule, f'waits for approval by a second person, in the role {rule}')}."
            for name, rule in self.by_action.items()
            if name in names
        )

    def require_actions(self, tools: Toolbox) -> None:
        """A misspelt rule would leave its action unguarded. This asks the MCP servers about names that it lacks."""
        for name in self.by_action:
            if name == _BUILT_IN_ACTION:
                continue
            if (tool := tools.get(name)) is None:
                actions = [_BUILT_IN_ACTION, *(each.name for each in tools.at_hand().values() if each.is_action)]
                raise SettingsError(
                    f'The setting approvals names "{name}", and this Engine has no such action.'
                    f"{suggest(name, actions)} No action is made until the name is corrected, or its tool is given."
                )
            if not tool.is_action:
                raise SettingsError(
                    f'The setting approvals names "{name}", which is a tool and not an action, so it would never wait. '
                    "Mark it as an action, or take the rule out. No action is made until then."
                )

    def require_actions_at_hand(self, tools: Toolbox) -> None:
        """For an Engine that opens. It asks no server, and a command that was given no action is left to work."""
        known = tools.at_hand()
        if tools.is_whole and any(tool.is_action for tool in known.values()):
            self.require_actions(tools)
        Rules({name: rule for name, rule in self.by_action.items() if name in known}).require_actions(tools)


def rules_for(session: Session, plan: Plan, config: RunConfig) -> Rules:
    """Checked if the plan may act. Call it before anything is stored, so that a wrong rule leaves all as it was."""
    rules = Rules(session.settings.approvals)
    if rules.by_action and config.actions != "deny":
        # `write_sql` is among the functions whether or not the plan names it.
        names = {node.id for node in ast.walk(syntax_tree(plan)) if isinstance(node, ast.Name)}
        if any(config.functions.get(name) == "action" for name in names):
            rules.require_actions(session.services.tools)
    return rules


def second_person_notice(pending: Iterable[Call]) -> str:
    """Whom the requester waits for. It is empty if the decision is all theirs."""
    return who_must_approve({call.name: call.approver for call in pending if call.approver})


def who_must_approve(approvers: Mapping[str, str]) -> str:
    return " ".join(
        f"{', '.join(name for name in approvers if approvers[name] == role)} must be approved by someone in the role "
        f'"{role}" other than the requester.'
        for role in dict.fromkeys(approvers.values())
    )
