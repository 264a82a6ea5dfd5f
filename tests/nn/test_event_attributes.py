import pytest
import torch

from sktime_ext.nn.event_attributes import AttributeEmbedding


@pytest.mark.parametrize("seed", range(3))
def test_hidden_attributes_do_not_give_away_a_windows_length(seed):
    embedding = AttributeEmbedding(1, 0, 0, d_model=1)
    embedding.generator = torch.Generator().manual_seed(seed)
    embedding.simulated.data.fill_(1)
    opens = torch.zeros(4000, 12, dtype=torch.bool)
    opens[:, [0, 2]] = True  # a window of two events, and one of ten
    numbers, none = torch.zeros(4000, 12, 1), torch.zeros(4000, 12, 0)
    is_hidden = embedding(opens, numbers=numbers, categories=none.long(), updates=none)[..., 0]
    short, long = is_hidden[:, [1, 3]].mean(0).tolist()  # each one's second event
    assert 0.05 < short < 0.5
    assert short == pytest.approx(long, abs=0.025)  # four standard errors
