VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
UV := $(shell command -v uv)
BIN := $(CURDIR)/.venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
INSTALLED := .venv/installed
PACKAGES := core datasets capture cues models evaluation training workflows cli

.PHONY: demo test bench lint

demo: $(INSTALLED)
	"$(BIN)/depthcue" demo

# Most tests are too small for several threads, so each core gets a process.
test: $(INSTALLED)
	OMP_NUM_THREADS=1 "$(BIN)/pytest" --numprocesses auto --maxprocesses 4 --dist loadfile

bench: $(INSTALLED)
	"$(BIN)/pytest" benchmarks

# mypy knows a package by its folder's name, so it reads the checkout through a link.
lint: $(INSTALLED)
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	mkdir -p .venv/mypy && ln -sfn ../.. .venv/mypy/depthcue
	cd .venv/mypy && "$(BIN)/mypy" --config-file ../../pyproject.toml $(addprefix depthcue/,$(PACKAGES))

# uv fetches that Python if it is missing, and installs much faster than pip.
.venv/python-$(VERSION):
ifdef UV
	uv venv --clear --python "$(PYTHON)" .venv
else
	@"$(PYTHON)" -c "" 2>/dev/null || { echo "depthcue needs Python $(VERSION): install it, or run 'pipx install uv' and make will fetch it." >&2; exit 1; }
	"$(PYTHON)" -m venv --clear .venv
endif
	touch $@

$(INSTALLED): pyproject.toml .venv/python-$(VERSION)
ifdef UV
	uv pip install --python .venv --compile-bytecode --editable ".[dev]"
else
	"$(BIN)/python" -m pip install --editable ".[dev]"
endif
	touch $@
