"""The occlusion detector of the occlusion paper's Table 11."""

from itertools import pairwise

from torch import Tensor, nn

from gaitway_models.occlusion.kinds import OcclusionKind
from gaitway_training.networks.settings import DetectorNetwork

FEATURE_CHANNELS = 64


class OcclusionDetector(nn.Module):
    """Maps uint8 silhouettes [K, 64, 64] to features [K, 64] and logits of 9 occlusion kinds.

    A frame's feature is the paper's transient feature; the clip's mean is its cumulative feature.
    """

    def __init__(self, settings: DetectorNetwork) -> None:
        super().__init__()
        channel_counts = [1, *(32 * 2**layer_index for layer_index in range(settings.layers))]
        self.convolutions = nn.Sequential()
        for in_channels, out_channels in pairwise(channel_counts):
            # Pooling before the ReLU gives the same output with a quarter of the activations.
            layers = nn.Conv2d(in_channels, out_channels, 3, padding=1), nn.MaxPool2d(2), nn.ReLU()
            self.convolutions.extend(nn.Sequential(*layers))
        self.feature = nn.Sequential(nn.Linear(channel_counts[-1], FEATURE_CHANNELS), nn.ReLU())
        self.classify = nn.Linear(FEATURE_CHANNELS, len(OcclusionKind))

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        pixels = (frames / 255)[..., None].permute(0, 3, 1, 2)  # channels-last pools far faster
        feature = self.feature(self.convolutions(pixels).mean(dim=(2, 3)))
        return feature, self.classify(feature)
