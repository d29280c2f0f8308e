"""Particles that move from frame to frame."""

import numpy as np
import pytest

from unrain.synthesis.particles import ParticleLayer, ParticleMotion


def test_particle_falls_at_its_velocity():
    rng = np.random.default_rng(0)
    motion = ParticleMotion(angle=0, angle_std=0, exposure=0.1, turbulence=0)
    layer = ParticleLayer(64, count=0, sigma=1, speed=6, brightness=0.3, motion=motion, rng=rng)
    layer.positions[:] = layer.margin + 20
    frames = np.array([layer.render((64, 64), rng) for _ in range(3)])
    rows = frames.sum(2) @ np.arange(64) / frames.sum((1, 2))
    assert np.diff(rows) == pytest.approx([layer.velocities[0, 1]] * 2, abs=0.05)
    assert frames.sum(1).argmax(1).tolist() == [20, 20, 20]
