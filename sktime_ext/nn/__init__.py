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
from .event_attributes import AttributeEmbedding
from .forecast import ForecastNetwork
from .hawkes import LagAttentionBlock, TransformerHawkes
from .hawkes_heads import MixtureHead, SoftplusHead
from .next_event import LogisticMixture, MayFinish, NextEvent, SoftplusIntensity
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
from .vertex_graph import VertexGraph

__all__ = [
    "AttributeEmbedding",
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
    "ForecastNetwork",
    "LagAttentionBlock",
    "LogisticMixture",
    "MayFinish",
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
