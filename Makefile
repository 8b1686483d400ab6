PYTHON ?= python3
BIN := $(CURDIR)/.venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
INSTALLED := .venv/installed
PACKAGES := core datasets capture cues models evaluation training workflows cli

.PHONY: demo test bench lint

demo: $(INSTALLED)
	"$(BIN)/depthcue" demo

test: $(INSTALLED)
	"$(BIN)/pytest"

bench: $(INSTALLED)
	"$(BIN)/pytest" benchmarks

# mypy knows a package by its folder's name, so it reads the checkout through a link.
lint: $(INSTALLED)
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	mkdir -p .venv/mypy && ln -sfn ../.. .venv/mypy/depthcue
	cd .venv/mypy && "$(BIN)/mypy" --config-file ../../pyproject.toml $(addprefix depthcue/,$(PACKAGES))

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	"$(BIN)/python" -m pip install --editable ".[dev]"
	touch $@
