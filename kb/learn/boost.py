"""How much the lessons near a question move each topic.

Nothing is trained. Each search fits a small kernel regression to its nearest lessons, so a vote acts at
once, on similar questions only, and leaves no trace when it is withdrawn.
"""

from dataclasses import dataclass

import numpy as np

from askloop.kb.embed.model import Vectors, unit

RIDGE = 0.3  # how noisy one vote is taken to be
OWN_WEIGHT = 1.5  # a topic's own text counts as this many of its questions
SHARPNESS = 10
LARGEST = 0.8


@dataclass
class Neighbourhood:
    """n lessons and m topics. Vectors have the typical question taken out, and unit length."""

    question: Vectors
    lessons: Vectors  # n x dimensions
    topics: Vectors  # m x dimensions
    scores: Vectors  # m, without feedback
    fit: Vectors  # n x m: the closeness of each lesson's question to each topic
    approved: Vectors  # n x m: credit from good votes and fixes
    rejected: Vectors  # n x m: credit from bad votes
    missed: Vectors  # n: 1 where search, without feedback, was wrong


def boosts(near: Neighbourhood) -> tuple[Vectors, Vectors]:
    """For each topic: the change in its score, and the lessons' net approval of it, from -1 to 1."""
    likeness = np.maximum(near.lessons @ near.question, 0)
    kernel = np.maximum(near.lessons @ near.lessons.T, 0) ** 2
    weights = np.linalg.solve(kernel + RIDGE * np.eye(len(kernel), dtype=np.float32), likeness**2)
    approval, rejection = weights @ near.approved, weights @ near.rejected

    # Each topic moves toward the questions that it answered.
    asked = near.approved.T @ near.lessons
    moved = unit(asked + OWN_WEIGHT * near.topics) - near.topics

    # A rejected answer's question belongs to some other topic. Guess which.
    guess = near.fit + near.lessons @ moved.T - 0.5 * np.log1p(kernel**2 @ near.rejected)
    guess = np.exp(SHARPNESS * (guess - guess.max(axis=1, keepdims=True))) * (near.rejected == 0)
    elsewhere = (
        guess / np.maximum(guess.sum(axis=1, keepdims=True), 1e-30) * near.rejected.sum(axis=1, keepdims=True)
    )

    # Questions resemble each other more than they resemble passages. Without a handicap, and a bar that
    # its questions set, a topic with feedback would swallow those without.
    count = near.approved.sum(axis=0)
    known = count / (count + 3)
    nearness = near.topics @ near.question  # sharper than closeness, now that the typical question is out
    boost = (
        0.25 * approval
        - 0.12 * np.log1p(np.maximum(likeness**4 @ (near.rejected - near.approved), 0))
        + 0.55 * (weights @ elsewhere)
        + 0.7 * (moved @ near.question)
        + 0.2 * (nearness - nearness[near.scores.argmax()])
        + 0.2 * (likeness[:, None] * np.minimum(near.approved, 1)).max(axis=0)
        - 0.26 * (unit(asked) @ near.question)
        + known * (0.5 * (near.scores.max() - near.scores) - 0.27)
    )

    # Learn in proportion to how often search is wrong around here.
    wrong = likeness**2 @ near.missed / (likeness @ likeness + 0.5)
    strength = min(1, 0.2 + 2 * wrong)
    return np.clip(strength * boost, -LARGEST, LARGEST), np.clip(approval - rejection, -1, 1)
