"""The atmospheric scattering model of a rain veil: Eq. 3 of Dual-Rain."""

from dataclasses import dataclass

from unrain.core.arrays import Float32Array


@dataclass(frozen=True)
class Veil:
    transmission: Float32Array  # (H, W), 1 where the air is clear
    airlight: Float32Array  # (C,), in the scene's range

    def apply_veil(self, scene: Float32Array) -> Float32Array:
        """Returns t * `scene` + (1 - t) * A, for a `scene` (..., H, W, C) including its streaks."""
        return (scene - self.airlight) * self.transmission[..., None] + self.airlight
