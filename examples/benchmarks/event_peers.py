"""What bench_hawkes.py compares with: a classical Hawkes process, and easy-tpp's THP."""

import numba
import numpy as np
import torch


class ClassicalHawkes:
    """A multivariate Hawkes process with exponential kernels, fitted by EM.

    With several decays, each pair of types gets its own mixture of them.
    """

    def __init__(self, decays):
        self.decays = np.atleast_1d(decays)

    def fit(self, X):
        self.types = np.unique(np.concatenate([sequence.types for sequence in X]))
        causes, kinds, exposure = self._design(X)
        self.weights = np.zeros((len(self.types), len(exposure)))
        for kind, weights in enumerate(self.weights):
            own = causes[kinds == kind]
            weights += (len(own) + 1) / len(exposure) / exposure
            for _ in range(500):
                weights *= (1 / (own @ weights)) @ own / exposure
                weights[:] = np.maximum(weights, 1e-6 / exposure)  # no test event is impossible
        return self

    def score(self, X):
        causes, kinds, exposure = self._design(X)
        rates = (causes * self.weights[kinds]).sum(axis=1)
        return (np.log(rates).sum() - self.weights.sum(axis=0) @ exposure) / len(kinds)

    def _design(self, X):
        """Return each scored event's causes and type, and each cause's integral."""
        causes, kinds, exposure = [], [], 1e-12
        for sequence in X:
            times, types = sequence.elapsed, np.searchsorted(self.types, sequence.types)
            start, end = np.nan_to_num(sequence.window, nan=np.array([0, times[-1]]))
            first = 1 if sequence.start is None else np.searchsorted(times, start)
            echoes, spent = _echoes(times, types, len(self.types), self.decays, start, end)
            causes.append(np.column_stack([np.ones(len(times)), echoes])[first:])
            kinds.append(types[first:])
            exposure = exposure + np.append(end - start, spent)
        return np.concatenate(causes), np.concatenate(kinds), exposure


@numba.njit
def _echoes(times, types, n_types, decays, start, end):
    echoes, spent = np.zeros((len(times), n_types, len(decays))), np.zeros((n_types, len(decays)))
    for i, time in enumerate(times):
        spent[types[i]] += np.exp(-decays * max(start - time, 0)) - np.exp(-decays * (end - time))
        if i + 1 < len(times):
            echoes[i + 1] = echoes[i]
            echoes[i + 1, types[i]] += decays
            echoes[i + 1] *= np.exp(-decays * (times[i + 1] - time))
    return echoes.reshape(len(times), -1), spent.ravel()


class EasyTHP:
    """easy-tpp's THP at its default size, trained in a plain loop on batches padded beforehand."""

    def __init__(self, n_types, lr, batch_size, device="cpu"):
        from easy_tpp.config_factory import ModelConfig
        from easy_tpp.model.thp import THP

        torch.manual_seed(0)
        sizes = {"num_event_types": n_types, "num_event_types_pad": n_types + 1}
        settings = {"thinning": {"num_sample": 1}, "gpu": 0 if device == "cuda" else -1}
        self.model = THP(ModelConfig(**sizes, event_pad_index=n_types, **settings)).to(device)
        self.optimizer = torch.optim.Adam(self.model.parameters(), lr)
        self.n_types, self.batch_size, self.device = n_types, batch_size, device

    def pad(self, X):
        length = max(map(len, X))
        times = torch.tensor(np.array([np.pad(s.times, (0, length - len(s)), "edge") for s in X]))
        types = [np.pad(s.types, (0, length - len(s)), constant_values=self.n_types) for s in X]
        types = torch.tensor(np.array(types))
        future = torch.ones(length, length, dtype=torch.bool).triu(1)
        data = {
            "time_seqs": times.float(),
            "time_delta_seqs": times.diff(prepend=times[:, :1]).float(),
            "type_seqs": types,
            "seq_non_pad_mask": types < self.n_types,
            "attention_mask": future | (types == self.n_types)[:, None],
        }
        return {name: tensor.to(self.device) for name, tensor in data.items()}

    def epoch(self, data):
        self.model.train()
        for rows in torch.randperm(len(data["type_seqs"])).split(self.batch_size):
            loss, n_events = self.model.loglike_loss(**{k: v[rows] for k, v in data.items()})
            self.optimizer.zero_grad()
            (loss / n_events).backward()
            self.optimizer.step()
            loss.item()

    @torch.no_grad()
    def score(self, data):
        loss, n_events = self.model.eval().loglike_loss(**data)
        return -loss.item() / n_events

    @torch.no_grad()
    def predict_events(self, data):
        predict = self.model.eval().predict_one_step_at_every_event
        return [
            [part.cpu() for part in predict(**{k: v[rows] for k, v in data.items()})]
            for rows in torch.arange(len(data["type_seqs"])).split(self.batch_size)
        ]
