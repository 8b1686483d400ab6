import argparse
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from depthcue.core.torch_files import READ_ERRORS, read_torch_file

WHOLE = torch.arange(24.0).view(4, 6)
TENSORS = {"whole": WHOLE, "view": WHOLE[1:, ::2].T, "count": torch.tensor(7), "none": WHOLE[:0]}


class Trap:
    def __reduce__(self):
        return open, ("sprung", "w")


@pytest.mark.parametrize("is_zip", [True, False], ids=["zip", "before PyTorch 1.6"])
def test_tensors_and_plain_data_are_read_and_nothing_is_run(tmp_path, monkeypatch, is_zip):
    monkeypatch.chdir(tmp_path)
    others = [np.arange(9), np.float32(2), argparse.Namespace(trap=Trap()), Trap()]
    contents = {"others": others, "model": TENSORS, "epoch": 3}
    torch.save(contents, "file", _use_new_zipfile_serialization=is_zip)
    found = read_torch_file(Path("file"))
    torch.testing.assert_close(found["model"], TENSORS, rtol=0, atol=0)
    assert found["epoch"] == 3 and not Path("sprung").exists()


@given(st.floats(0, 0.999), st.booleans())
def test_a_file_that_is_cut_short_is_never_read_in_part(tmp_path_factory, share, is_zip):
    file = tmp_path_factory.getbasetemp() / "cut.pt"
    torch.save(TENSORS, file, _use_new_zipfile_serialization=is_zip)
    whole = file.read_bytes()
    file.write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(READ_ERRORS):
        read_torch_file(file)
