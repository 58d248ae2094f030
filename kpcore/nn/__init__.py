"""Neural networks that train as one replayed plan. docs/networks.md is the manual."""

from kpcore.nn.activations import GELU, LeakyReLU, ReLU, Sigmoid, SiLU, Softmax, Softplus, Tanh
from kpcore.nn.datafile import load_dataset
from kpcore.nn.dataset import Dataset
from kpcore.nn.images import AvgPool2d, Conv2d, MaxPool2d, Upsample
from kpcore.nn.layers import (
    Dropout,
    Embedding,
    Flatten,
    FourierFeatures,
    LayerNorm,
    Linear,
    concatenate,
)
from kpcore.nn.model import Model, Sequential, mlp
from kpcore.nn.optimizers import SGD, Adam, AdamW, CosineDecay, StepDecay
from kpcore.nn.sequences import GRU, LSTM, Conv1d
from kpcore.nn.trainer import Trainer
from kpcore.runtime.profile import KernelTime, Profile

__all__ = [
    "GELU",
    "GRU",
    "LSTM",
    "SGD",
    "Adam",
    "AdamW",
    "AvgPool2d",
    "Conv1d",
    "Conv2d",
    "CosineDecay",
    "Dataset",
    "Dropout",
    "Embedding",
    "Flatten",
    "FourierFeatures",
    "KernelTime",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "MaxPool2d",
    "Model",
    "Profile",
    "ReLU",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Softplus",
    "StepDecay",
    "Tanh",
    "Trainer",
    "Upsample",
    "concatenate",
    "load_dataset",
    "mlp",
]
