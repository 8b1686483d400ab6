VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
UV := $(shell command -v uv)
BIN := $(CURDIR)/.venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
PIP_INSTALL := $(if $(UV),uv pip install --python .venv --compile-bytecode,"$(BIN)/python" -m pip install)
INSTALLED := .venv/installed
PACKAGES := core datasets capture cues models evaluation training workflows cli

.PHONY: demo test bench lint install

demo: install
	"$(BIN)/depthcue" demo

# Most tests are too small for several threads, so each core gets a process.
test: install
	OMP_NUM_THREADS=1 "$(BIN)/pytest" --numprocesses auto --maxprocesses 4 --dist loadfile

bench: install
	"$(BIN)/pytest" benchmarks

# mypy knows a package by its folder's name, so it reads the checkout through a link.
lint: $(INSTALLED)
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	mkdir -p .venv/mypy && ln -sfn ../.. .venv/mypy/depthcue
	cd .venv/mypy && "$(BIN)/mypy" --config-file ../../pyproject.toml $(addprefix depthcue/,$(PACKAGES))

# unrealcv requires opencv-python, which cannot load on a server without libGL. There, the headless
# wheel is written over its files. opencv-python stays registered, so pip and uv do not put it back.
# An upgrade or a forced reinstall does, which is why this check runs every time.
install: $(INSTALLED)
	@"$(BIN)/python" -c "import cv2" 2>/dev/null || { \
		echo "OpenCV cannot load here, so its headless build takes its place." && \
		version=$$("$(BIN)/python" -c "from importlib.metadata import version; print(version('opencv-python'))") && \
		$(PIP_INSTALL) --force-reinstall --no-deps "opencv-python-headless==$$version" && \
		"$(BIN)/python" -c "import cv2"; }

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
	$(PIP_INSTALL) --editable ".[dev]"
	touch $@
