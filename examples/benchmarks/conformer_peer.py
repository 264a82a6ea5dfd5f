"""torchaudio's Conformer as a classifier, in the training loop that its users would write."""

import importlib.util
from pathlib import Path

import numpy as np
import torch
from torch import nn


class TorchaudioClassifier(nn.Module):
    """Shaped like the fitted `model`, behind two strided convolutions of length 3."""

    def __init__(self, model, device="cpu"):
        super().__init__()
        # Only this file is loaded, because the package's binary must match torch's version.
        path = Path(importlib.util.find_spec("torchaudio").origin).parent / "models/conformer.py"
        spec = importlib.util.spec_from_file_location("torchaudio_conformer", path)
        spec.loader.exec_module(source := importlib.util.module_from_spec(spec))
        d, self.factor, self.device = model.d_model, model.subsampling_, device
        first = min(self.factor, 2)
        self.front = nn.Sequential(
            *(nn.Conv1d(model.n_channels_in_, d, 3, first, 1), nn.ReLU()),
            *(nn.Conv1d(d, d, 3, self.factor // first, 1), nn.ReLU()),
        )
        shape = model.n_heads, 4 * d, model.n_layers, model.kernel_size, model.dropout
        self.encoder = source.Conformer(d, *shape)
        self.head = nn.Linear(d, len(model.classes_))
        self.optimizer = torch.optim.AdamW(self.to(device).parameters())

    def forward(self, cases):
        cases = [torch.as_tensor(case.T, dtype=torch.float32) for case in cases]
        x = nn.utils.rnn.pad_sequence(cases, batch_first=True).to(self.device)
        lengths = torch.tensor([len(case) for case in cases], device=self.device)
        frames, lengths = self.encoder(self.front(x.mT).mT, -(-lengths // self.factor))
        valid = torch.arange(frames.shape[1], device=self.device) < lengths[:, None]
        return self.head((frames * valid[..., None]).sum(1) / lengths[:, None])

    def epoch(self, X, y, batch_size):
        self.train()
        codes = torch.tensor(np.unique(y, return_inverse=True)[1], device=self.device)
        for group in torch.randperm(len(X)).split(batch_size):
            self.optimizer.zero_grad()
            with torch.autocast(self.device, torch.bfloat16, enabled=self.device == "cuda"):
                loss = nn.functional.cross_entropy(self([X[i] for i in group]), codes[group])
            loss.backward()
            self.optimizer.step()
            loss.item()

    @torch.inference_mode()
    def predict(self, X, batch_size):
        if self.training:
            self.eval()
        starts = range(0, len(X), batch_size)
        return torch.cat([self(X[i : i + batch_size]) for i in starts]).argmax(1).cpu()
