import subprocess
import sys

import pytest

from planloom.errors import SettingsError
from planloom.models import AnthropicModel, ChatModel, FunctionModel, cache_id, choose_models, context_window

SONNET, HAIKU = "anthropic:claude-sonnet-5-6", "anthropic:claude-haiku-5-5"


@pytest.mark.parametrize(
    ("variables", "model", "fast_model", "planner", "fast", "fell_back"),
    [
        ([], None, None, None, "local", True),
        ([], None, "local", None, "local", False),
        ([], "local", None, None, "local", False),
        ([], None, "ollama:qwen3:4b", None, "ollama:qwen3:4b", False),
        ([], "ollama:qwen3:4b", None, "ollama:qwen3:4b", "ollama:qwen3:4b", False),
        ([], "anthropic:claude-opus-5-6", None, "anthropic:claude-opus-5-6", HAIKU, False),
        (["ANTHROPIC_API_KEY", "OPENAI_API_KEY"], None, None, SONNET, HAIKU, False),
        (["ANTHROPIC_AUTH_TOKEN"], None, "local:org/encoder", SONNET, "local:org/encoder", False),
        (["ANTHROPIC_API_KEY"], "openai:m", None, "openai:m", "openai:m", False),
        (["OPENAI_API_KEY"], None, None, "openai:gpt-6.2-sol", "openai:gpt-6-luna", False),
        (["OPENAI_API_KEY"], "openai:gpt-4.1", None, "openai:gpt-4.1", "openai:gpt-4.1", False),
        (["OPENAI_BASE_URL"], "openai:gpt-6.2-sol", None, "openai:gpt-6.2-sol", "openai:gpt-6.2-sol", False),
        (["OPENAI_API_KEY", "OPENAI_BASE_URL"], None, None, None, "local", True),
    ],
)
def test_defaults_follow_the_credentials(monkeypatch, variables, model, fast_model, planner, fast, fell_back):
    for name in variables:
        monkeypatch.setenv(name, "dummy")
    models = choose_models(model, fast_model)
    assert (models.configured, models.fast.id, models.fell_back) == (planner is not None, fast, fell_back)
    if planner:
        assert models.planner().id == planner
    else:
        with pytest.raises(SettingsError, match="Set ANTHROPIC_API_KEY"):
            models.planner()
    models.close()


def test_a_profile_on_disk_counts_as_a_credential(monkeypatch, tmp_path):
    (tmp_path / "active_config").write_text("work")
    monkeypatch.setenv("ANTHROPIC_CONFIG_DIR", str(tmp_path))
    assert choose_models(None, None).planner().id == SONNET


def test_a_cloud_with_its_own_model_names_gets_no_guessed_fast_model():
    model = AnthropicModel("anthropic.claude-sonnet-5-6", client=object())
    assert choose_models(model, None).fast is model


@pytest.mark.parametrize(
    ("spec", "cure"),
    [
        ("antropic:claude-sonnet-5-6", f'Did you mean "{SONNET}"'),
        ("anthropic/claude-sonnet-5-6", f'Did you mean "{SONNET}"'),
        ("claude-sonnet-5-6", f'Did you mean "{SONNET}"'),
        ("openai:", 'Did you mean "openai:ID"'),
        ("locl", 'Did you mean "local"'),
        ("qwen3:4b", 'Write "anthropic:ID"'),
        (len, "FunctionModel"),
    ],
)
def test_a_malformed_model_is_refused_with_what_was_meant(spec, cure):
    with pytest.raises(SettingsError, match=f"^fast_model .*{cure}"):
        choose_models(None, spec)


def test_answers_are_kept_under_the_model_and_its_server():
    assert (cache_id(FunctionModel(str)), cache_id(FunctionModel(str, id="v1"))) == (None, "v1")
    assert cache_id(ChatModel("m", base_url="http://me:secret@127.0.0.1:1/v1/")) == "openai:m at http://127.0.0.1:1/v1"
    assert context_window(FunctionModel(str)) is None


@pytest.mark.parametrize(
    ("host", "root"),
    [("", "127.0.0.1:11434"), (":81", "127.0.0.1:81"), ("[::1]", "[::1]:11434"), ("http://localhost/", "localhost")],
)
def test_ollama_is_found_by_its_own_variable(monkeypatch, host, root):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert cache_id(choose_models("ollama:m", None).fast) == f"ollama:m at http://{root}/v1"


def test_choosing_models_imports_nothing_heavy():
    program = """
import sys
from planloom.models import cache_id, choose_models
for spec in ("anthropic:m", "openai:m", "ollama:m", "local"):
    cache_id(choose_models(spec, None).fast)
print(*{"anthropic", "httpx2", "numpy", "onnxruntime", "huggingface_hub"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""


@pytest.mark.parametrize(
    ("fast_model", "encoder", "classifies", "searches"),
    [
        (None, None, "local", "local"),
        (None, "org/b", "local:org/b", "local:org/b"),
        ("local", "org/b", "local:org/b", "local:org/b"),
        ("local:org/a", None, "local:org/a", "local:org/a"),
        ("local:org/a", "org/b", "local:org/a", "local:org/b"),
        ("ollama:m", "org/b", "ollama:m", "local:org/b"),
        ("ollama:m", None, "ollama:m", "local"),
    ],
)
def test_search_uses_the_encoder_setting_or_else_the_embedded_fast_model(fast_model, encoder, classifies, searches):
    models = choose_models(None, fast_model, encoder)
    assert (models.fast.id, models.encoder.id) == (classifies, searches)


def test_the_encoder_setting_reaches_search_and_the_embedded_classifier(make_engine, tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/a.txt").write_text("A cat sat.")
    engine = make_engine(model="local", encoder=tmp_path / "missing", sources={"docs": tmp_path / "docs"})
    for plan in ('search("cat", source="docs", mode="vector")', 'primitives_classify("", ["cat"], ["pet", "tax"])'):
        assert f"The folder {tmp_path / 'missing'} has no tokenizer.json" in engine.run(plan).error.message
