import pytest
import torch

from nsray.models.training.muon import Muon


@pytest.mark.parametrize("shape", [(16, 40), (40, 16)])
def test_steps_match_torch_muon(shape):
    actual, expected = torch.zeros(shape), torch.zeros(shape)
    stock = torch.optim.Muon([expected], 0.01, weight_decay=0, adjust_lr_fn="match_rms_adamw")
    muon, random = Muon([actual], torch.tensor(0.01)), torch.Generator().manual_seed(0)
    for _ in range(5):
        actual.grad = expected.grad = torch.randn(shape, generator=random)
        muon.step()
        stock.step()
    assert (actual - expected).norm() < 0.03 * expected.norm()
