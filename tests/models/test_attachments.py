"""Images and PDFs on the wire: plans through the real SDK and HTTP client, over a mock transport."""

import base64
import json
import sys
from functools import partial

import anthropic
import httpx2
import pydantic
import pytest

from planloom import tool
from planloom.models import AnthropicModel
from planloom.models.attachments import attachment_tokens, recognise
from planloom.models.providers.ollama import OllamaModel
from tests.models.test_adapters import URL, Wire, chat, claude, completion, error
from tests.support.pictures import gif, jpeg, pdf, png, webp

PNG, PDF = png(), pdf()
PNG64, PDF64 = (base64.b64encode(data).decode() for data in (PNG, PDF))
MESSAGE = {
    "content": [{"type": "text", "text": "ab"}],
    "stop_reason": "end_turn",
    "usage": {"input_tokens": 1_600, "output_tokens": 2},
}


@pytest.fixture
def summarize(make_engine):
    def run(model, rows, on_error="raise"):
        @tool
        def scans() -> list:
            """The scans."""
            return rows

        engine = make_engine(fast_model=model, tools=[scans])
        return engine.run(f"print(primitives_summarize('?', inputs=scans(), on_error={on_error!r}))")

    return run


def test_anthropic_is_sent_image_and_document_blocks_before_the_text(summarize):
    run = summarize(claude(wire := Wire(json=MESSAGE)), [{"photo": PNG, "invoice": PDF}])
    assert (run.output, run.usage.input_tokens) == ("['ab']\n", 1_600)
    image, document, text = wire.sent["messages"][0]["content"]
    assert image == {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG64}}
    assert document == {
        "type": "document",
        "source": {"type": "base64", "media_type": "application/pdf", "data": PDF64},
    }
    assert "[attachment 2: application/pdf" in text["text"] and PNG64 not in text["text"]
    pydantic.TypeAdapter(anthropic.types.ImageBlockParam).validate_python(image)
    pydantic.TypeAdapter(anthropic.types.Base64PDFSourceParam).validate_python(document["source"])


def test_chat_completions_is_sent_parts_as_openais_sdk_declares_them(summarize):
    wire = Wire(json=completion())
    assert summarize(chat(wire), [{"photo": PNG, "invoice": PDF}]).output == "['ab']\n"
    image, document, text = parts = wire.sent["messages"][-1]["content"]
    assert image == {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG64}"}}
    assert document["file"] == {"filename": "attachment-2.pdf", "file_data": f"data:application/pdf;base64,{PDF64}"}
    assert PNG64 not in text["text"]
    declared = pytest.importorskip("openai.types.chat").ChatCompletionContentPartParam
    assert pydantic.TypeAdapter(list[declared]).validate_python(parts) == parts


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: png(padding=8 * 2**20), "an image of 8.0 MB, and the model takes up to 7.5 MB"),
        (lambda: png(8_001, 1), "an image of 8,001 by 1 pixels, and the model takes up to 8,000 a side"),
        (lambda: [png(shade=n, padding=7 * 2**20) for n in range(4)], "its files come to 28.0 MB"),
        (lambda: [pdf(600), pdf()], "601 pages of PDF, and the model takes up to 600"),
        (lambda: pdf(password=""), "an encrypted PDF"),
    ],
    ids=["bytes", "side", "request", "pages", "encrypted"],
)
def test_a_row_past_one_of_anthropics_limits_is_not_sent(summarize, make, reason):
    run = summarize(claude(wire := Wire(json=MESSAGE)), [png(8_000, 1), make()], "none")
    assert (run.output, len(wire.requests)) == ("['ab', None]\n", 1)
    assert "Row 1 (" in run.warnings[0] and reason in run.warnings[0]


def test_bedrock_takes_smaller_images(summarize):
    client = anthropic.AnthropicBedrock(
        api_key="dummy", aws_region="us-east-1", base_url=URL, http_client=Wire().client
    )
    run = summarize(AnthropicModel("anthropic.claude", client=client), [png(padding=4 * 2**20)])
    assert "the model takes up to 3.75 MB" in run.error.message


@pytest.mark.parametrize("make", [png, jpeg, gif, webp, *(partial(webp, form=form) for form in ("VP8 ", "VP8X"))])
def test_an_images_tokens_follow_its_size_even_if_it_is_cut_short(make):
    assert attachment_tokens([recognise(make(281, 56))]) == 11 * 2
    assert attachment_tokens([recognise(data := make(2_800, 2_800))]) == 4_784
    for length in range(12, 48):
        assert 0 < attachment_tokens([recognise(data[:length])]) <= 4_784


def test_pages_are_counted_without_the_pdf_extra(monkeypatch):
    data = pdf(3)
    monkeypatch.setitem(sys.modules, "pypdf", None)
    assert attachment_tokens([recognise(data)]) == 3 * 3_750


@pytest.mark.parametrize(
    ("status", "said"),
    [
        (400, "Invalid content type. image_url is only supported by certain models."),
        (400, "m is not a multimodal model"),
        (400, "This model does not support image input."),
        (400, "messages[1].content must be a string"),
        (404, "No endpoints found that support image input"),
        (422, "unknown variant `image_url`, expected `text`"),
        (500, "image input is not supported"),
    ],
)
def test_a_server_that_takes_no_images_ends_the_call_and_its_rows_are_named(summarize, status, said):
    wire = Wire(status, json=error(said))
    run = summarize(chat(wire), [png(shade=n) for n in range(100)], "none")
    assert "can't answer rows 0, 1, 2" in run.error.message and said in run.error.message
    assert "Set fast_model" in run.error.message and len(wire.requests) < 40


@pytest.mark.parametrize("adapter", [claude, chat])
@pytest.mark.parametrize("said", ["Could not process image", "You uploaded an unsupported image."])
def test_a_picture_that_a_server_cannot_read_fails_only_its_row(summarize, adapter, said):
    run = summarize(adapter(Wire(400, json=error(said))), [PNG], "none")
    assert run.output == "[None]\n" and "Row 0 (" in run.warnings[0] and said in run.warnings[0]


def ollama(capabilities, sent):
    def answer(request):
        if request.url.path == "/v1/chat/completions":
            sent.append(json.loads(request.content))
            return httpx2.Response(200, json=completion())
        return httpx2.Response(200, json={"capabilities": capabilities, "models": []})

    return OllamaModel("m", client=httpx2.Client(transport=httpx2.MockTransport(answer)))


def test_ollama_is_sent_images_but_no_pdf(summarize):
    run = summarize(ollama(["completion", "vision"], sent := []), [PNG, PDF], "none")
    assert run.output == "['ab', None]\n" and "Row 1 (" in run.warnings[0] and "it holds a PDF" in run.warnings[0]
    assert [body["messages"][-1]["content"][0]["image_url"]["url"] for body in sent] == [
        f"data:image/png;base64,{PNG64}"
    ]


def test_ollama_is_sent_nothing_for_a_model_without_vision(summarize):
    run = summarize(ollama(["completion"], sent := []), ["text", PNG])
    assert 'row 1, with a PNG image. Model "ollama:m" reads only text' in run.error.message and not sent
