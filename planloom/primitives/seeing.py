"""Which rows with images or PDFs a model can be sent. Nothing is spent to find out."""

from collections.abc import Mapping

from planloom.models import Model
from planloom.models.attachments import kind_of
from planloom.models.local import as_embedded
from planloom.models.protocol import CannotSee, attachment_limits, media_types
from planloom.primitives.inputs import attachments_of
from planloom.primitives.task import RowFailure
from planloom.values.media import MEDIA_TYPES


def unsendable(model: Model, texts: Mapping[int, str]) -> dict[int, RowFailure]:
    """The rows whose files the model doesn't take. Raises CannotSee if there are files, and it takes none at all."""
    rows = {index: attachments for index, text in texts.items() if (attachments := attachments_of(text))}
    if not rows:
        return {}
    if not (taken := media_types(model)):
        raise CannotSee(f'Model "{model.id}" reads only text. {_fix(model)}', MEDIA_TYPES)
    limits, failures = attachment_limits(model), {}
    for index, attachments in rows.items():
        if other := next((each for each in attachments if each.media_type not in taken), None):
            failures[index] = RowFailure(
                f'it holds {kind_of(other)}, and model "{model.id}" takes only {", ".join(sorted(taken))} '
                "(convert it, or set fast_model to a model that takes it)"
            )
        elif fault := limits.fault(attachments):
            failures[index] = RowFailure(fault)
    return failures


def _fix(model: Model) -> str:
    if as_embedded(model) or hasattr(model, "media_types"):
        return CannotSee.FIX
    return (
        f"{CannotSee.FIX} If this one passes on `request.attachments`, declare that in its class: "
        'media_types = {"image/png", "application/pdf"}.'
    )
