"""The shared gradient buffer gives the steps of torch's own AdamW."""

from copy import deepcopy

import torch
from torch import nn

from sktime_ext._training.optimizer import AdamW


def test_steps_equal_those_of_torch_through_freezing_and_any_layout():
    generator = torch.Generator().manual_seed(0)
    transposed = nn.Parameter(torch.randn(3, 5, generator=generator).T)
    ours = nn.ParameterList([transposed, torch.randn(4, 2, generator=generator)])
    theirs = deepcopy(ours)
    runs = [
        (ours, AdamW(ours, lr=0.1, weight_decay=0.3, fused=True)),
        (theirs, torch.optim.AdamW(theirs, lr=0.1, betas=(0.9, 0.98), weight_decay=0.3)),
    ]
    for step in range(8):
        for module, optimizer in runs:
            module[1].requires_grad_(step not in (2, 3))
            optimizer.zero_grad()
            sum(p.cumsum(0).sin().sum() for p in module).backward()
            if step == 5:
                module[0].grad = 2 * module[0].grad
            optimizer.step()
    torch.testing.assert_close(list(ours), list(theirs))
