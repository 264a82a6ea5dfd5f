"""The embedding of events' attributes."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .dropout import Stochastic


class AttributeEmbedding(Stochastic):
    """Embeds what is known of the attributes at each event, for events that may be simulated.

    A simulated event has no attributes of its own: it keeps those of the last real event, and is
    marked as simulated. Training treats the ends of some windows so, and the network thereby
    learns what to expect while it sees no new attributes.

    Parameters
    ----------
    n_numbers, n_categories, n_updates : int
        The number of numeric inputs, of categories in all columns together, and of update flags.
    d_model : int
        The width of the result.
    hide : float, default=0.5
        The share of training windows that get a random cut, after which attributes are hidden.
    """

    def __init__(
        self, n_numbers: int, n_categories: int, n_updates: int, d_model: int, hide: float = 0.5
    ) -> None:
        super().__init__()
        self.hide = hide
        # All start at zero, so an attribute counts only as far as it helps.
        self.numbers = nn.Parameter(torch.zeros(n_numbers, d_model))
        self.categories = nn.Parameter(torch.zeros(n_categories, d_model))
        self.updates = nn.Parameter(torch.zeros(n_updates, d_model))
        self.simulated = nn.Parameter(torch.zeros(d_model))

    def embed(self, numbers: Tensor, categories: Tensor, updates: Tensor) -> tuple[Tensor, Tensor]:
        """Return each event's embedding, and that of a simulated event that follows it.

        Parameters
        ----------
        numbers : Tensor of shape (..., n_numbers)
            The latest known numbers, on a standard scale.
        categories : Tensor of shape (..., n_columns)
            The latest known categories, as indices; -1 is unknown.
        updates : Tensor of shape (..., n_updates)
            Flags that say which attributes this event gave or changed.

        Returns
        -------
        real, simulated : Tensor of shape (..., d_model)
            The embeddings.
        """
        known = numbers @ self.numbers
        if categories.shape[-1]:
            table = F.pad(self.categories, (0, 0, 1, 0))
            known = known + F.embedding(categories + 1, table).sum(-2)
        return known + updates @ self.updates, known + self.simulated

    def forward(self, opens: Tensor, **attributes: Tensor) -> Tensor:
        """Embed the `attributes` (b, l, ...) of `embed`; `opens` (b, l) marks each new window."""
        real, simulated = self.embed(**attributes)
        if not self.training:
            return real
        opens = opens.flatten()
        place = torch.arange(len(opens), device=opens.device)
        first = (place * opens).cummax(0).values
        length = torch.zeros_like(first).scatter_add_(0, first, torch.ones_like(first))[first]
        draws = real.new_empty(2, len(opens)).uniform_(generator=self.generator)[:, first]
        # The cut is drawn within the length of a random other window. Within the window's own,
        # an early cut would tell the network that the sequence is short, and shorten its futures.
        cut = first + (draws[1] / self.hide * length[(draws[0] * (len(opens) - 1)).long()]).long()
        last_real = torch.where(draws[1] < self.hide, torch.minimum(place, cut), place)
        carried = simulated.flatten(0, 1).index_select(0, last_real).view_as(real)
        return torch.where((last_real < place).view(*real.shape[:2], 1), carried, real)
