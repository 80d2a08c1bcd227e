# `make demo` and `make test` need only Python 3.11 or later. Each builds its own environment from constraints.txt.

PYTHON ?= python3

.PHONY: demo test quick lint bench docs snapshot release-fixtures pins clean

demo: .venv-demo/ready
	@.venv-demo/bin/planloom demo

test: lint
	$(call index,.venv-test) .venv-test/bin/pytest -n auto --dist worksteal $(PYTEST_ARGS)

# All but the tests marked slow. It needs no other program and no download.
quick: lint
	.venv-test/bin/pytest -n auto --dist worksteal -m "not slow" --hypothesis-profile=quick $(PYTEST_ARGS)

lint: .venv-test/ready
	.venv-test/bin/ruff check .
	.venv-test/bin/ruff format --check .
	.venv-test/bin/lint-imports --no-logo
	.venv-test/bin/mypy

# Every speed figure, in about 20 minutes on an otherwise idle machine. BENCH="sandbox runs" selects some.
bench: .venv-test/ready
	@$(call uv,.venv-test) pip install --quiet --python .venv-test/bin/python --group bench
	.venv-test/bin/python -m benchmarks $(BENCH)

# Rewrites the generated pages in docs/reference/.
docs: .venv-test/ready
	.venv-test/bin/python -m tests.interfaces.reference

# Records a deliberate addition to the public names, flags and routes.
snapshot: .venv-test/ready
	.venv-test/bin/python -m tests.compatibility.surface

# Keeps this version's surface, workspaces, bundle and documented programs, which every later version must honour.
release-fixtures: .venv-test/ready
	.venv-test/bin/python -m tests.compatibility.release

# Brings constraints.txt in line with pyproject.toml. `make pins PIN_ARGS=--upgrade` also moves to newer versions.
pins: .venv-pins/bin/uv
	printf '%s\n' uv hatchling editables | $(call uv,.venv-pins) pip compile --quiet pyproject.toml - \
		--all-extras --group dev --python-version 3.11 --no-header --no-annotate --output-file constraints.txt $(PIN_ARGS)

clean:
	rm -rf .venv-demo .venv-test .venv-pins .venv-seaweedfs

# uv doesn't read pip's settings, so a mirror that is set there is passed on.
index = UV_DEFAULT_INDEX="$${UV_DEFAULT_INDEX:-$$($(1)/bin/pip config list | sed -n "s/^[^=]*\.index-url='\(.*\)'/\1/p" | head -n 1)}"
uv = $(call index,$(1)) $(1)/bin/uv

.venv-demo/ready: PACKAGES = --editable '.[local,charts]'
.venv-test/ready: PACKAGES = --editable . --requirements pyproject.toml --all-extras --group dev

.PRECIOUS: .venv-%/bin/uv
.venv-%/bin/uv:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Planloom needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/pip install --quiet --disable-pip-version-check --constraint constraints.txt uv

.venv-%/ready: .venv-%/bin/uv pyproject.toml constraints.txt
	@echo "Installing the pinned packages in .venv-$*"
	@$(call uv,.venv-$*) pip install --quiet --python .venv-$*/bin/python --compile-bytecode \
		--constraints constraints.txt --build-constraints constraints.txt $(PACKAGES)
	@touch $@
