"""The learning rate schedule."""

from unrain.training.recipe import Recipe
from unrain.training.rlnet_objective import compute_learning_rate_factor


def compute_learning_rate(recipe: Recipe, progress: float) -> float:
    """Returns the learning rate of `recipe` at `progress`, from 0 to 1."""
    ramp = min(1.0, 0.05 + progress / recipe.warmup_fraction) if recipe.warmup_fraction else 1.0
    if recipe.lr_schedule == "rlnet":
        factor = compute_learning_rate_factor(progress)
    else:
        factor = 1 - progress if recipe.lr_schedule == "linear" else 1.0
    return recipe.learning_rate * ramp * factor
