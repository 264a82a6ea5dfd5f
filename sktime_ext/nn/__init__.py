"""The torch modules behind the neural estimators, for use in models of your own."""

from .augmentation import Augmentation
from .conformer import (
    ConformerBlock,
    ConformerEncoder,
    ConvolutionModule,
    FeedForward,
    RelativeSelfAttention,
)
from .dropout import Dropout
from .hawkes import LagAttentionBlock, TransformerHawkes, VertexGraph
from .hawkes_heads import MixtureHead, SoftplusHead
from .next_event import LogisticMixture, NextEvent, SoftplusIntensity
from .packing import Packing
from .pooling import SequencePooling
from .subsampling import ConvSubsampling
from .time_encoding import (
    BochnerEncoding,
    BochnerFlowEncoding,
    BochnerNormalEncoding,
    MercerEncoding,
    SinusoidalEncoding,
    TimeEncoding,
)

__all__ = [
    "Augmentation",
    "BochnerEncoding",
    "BochnerFlowEncoding",
    "BochnerNormalEncoding",
    "ConformerBlock",
    "ConformerEncoder",
    "ConvSubsampling",
    "ConvolutionModule",
    "Dropout",
    "FeedForward",
    "LagAttentionBlock",
    "LogisticMixture",
    "MercerEncoding",
    "MixtureHead",
    "NextEvent",
    "Packing",
    "RelativeSelfAttention",
    "SequencePooling",
    "SinusoidalEncoding",
    "SoftplusHead",
    "SoftplusIntensity",
    "TimeEncoding",
    "TransformerHawkes",
    "VertexGraph",
]
