import errno
from pathlib import Path

import pytest
import torch

from kneeml.training.checkpoints import StraightToDisk


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="it needs a device that is always full")
def test_a_full_disk_is_named_as_the_cause():
    with pytest.raises(OSError, match="space") as raised:
        StraightToDisk().save_checkpoint({"weights": torch.ones(100_000)}, "/dev/full")
    assert raised.value.errno == errno.ENOSPC
