"""Dual-Rain's video transformer."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from unrain.networks.settings import TransformerSettings


class TransformerBlock(nn.Module):
    """Self-attention and an MLP, each with pre-normalization and a residual connection."""

    def __init__(self, settings: TransformerSettings) -> None:
        super().__init__()
        width, self.head_count = settings.width, settings.head_count
        self.qkv_proj = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.out_proj = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, settings.mlp_width),
            nn.GELU(),
            nn.Linear(settings.mlp_width, width),
        )

    def forward(self, tokens: Tensor) -> Tensor:
        parts = self.qkv_proj(tokens).unflatten(2, (3, self.head_count, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(parts[0], parts[1], parts[2])
        tokens = tokens + self.out_proj(attended.transpose(1, 2).flatten(2))
        return tokens + self.mlp(tokens)


class VideoTransformer(nn.Module):
    """Maps RGB frames (N, 3 * T, H, W) in [0, 1] to residuals. H and W are at most `window_size`.

    Windows overlap at inference, so `forward` returns only the middle half of the frames, which
    have context on both sides. Training uses `predict_all_frames`.
    """

    def __init__(self, settings: TransformerSettings) -> None:
        super().__init__()
        self.settings = settings
        channels, grid_size = 3 * settings.patch_frames, settings.window_size // settings.patch_size
        # A 2D convolution over a stack of frames is the 3D patch embedding.
        self.embed = nn.Conv2d(channels, settings.width, settings.patch_size, settings.patch_size)
        self.time_embedding, self.row_embedding, self.column_embedding = (
            nn.Parameter(_make_sinusoidal_embedding(count, settings.width, axis))
            for axis, count in enumerate(
                (settings.frame_count // settings.patch_frames, grid_size, grid_size)
            )
        )
        self.blocks = nn.Sequential(
            *(TransformerBlock(settings) for _ in range(settings.block_count))
        )
        self.norm = nn.LayerNorm(settings.width)
        self.head = nn.Linear(settings.width, channels * settings.patch_size**2)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    def predict_all_frames(self, frames: Tensor) -> Tensor:
        """Returns the residuals of all `frames` (N, 3 * T, H, W), in the same shape."""
        stacks = frames.unflatten(1, (len(self.time_embedding), -1)).flatten(0, 1)
        patches = self.embed((stacks - 0.5) * 4).permute(0, 2, 3, 1)
        _, rows, columns, _ = patches.shape
        tokens = patches.unflatten(0, (-1, len(self.time_embedding))) + (
            self.time_embedding[:, None, None]
            + self.row_embedding[:rows, None]
            + self.column_embedding[:columns]
        )
        prediction = self.head(self.norm(self.blocks(tokens.flatten(1, 3))))
        grid = prediction.unflatten(1, (len(self.time_embedding), rows, columns)).permute(
            0, 1, 4, 2, 3
        )
        return functional.pixel_shuffle(grid.flatten(1, 2), self.settings.patch_size) / 4

    def forward(self, frames: Tensor) -> Tensor:
        margin = 3 * (self.settings.frame_count // 4)
        return self.predict_all_frames(frames)[:, margin:-margin]


def _make_sinusoidal_embedding(count: int, width: int, axis: int) -> Tensor:
    """Returns an initial embedding (`count`, `width`), nonzero in the channels of `axis` only."""
    frequency_count = width // 6
    angles = torch.arange(count)[:, None] * 1.5 * 20 ** -torch.linspace(0, 1, frequency_count)
    table = torch.zeros(count, width)
    table[:, 2 * axis * frequency_count : 2 * (axis + 1) * frequency_count] = torch.cat(
        [angles.sin(), angles.cos()], 1
    )
    return table / 2
