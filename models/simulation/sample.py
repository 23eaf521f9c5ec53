"""A wave's sample of dwellings: frame variables, latent traits and survey answers."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fieldcast.models.simulation.design import Design

OBSERVED_COVARIATES = ("dwelling_type", "access_barrier", "signs_of_children")
SEGMENT_SIZE = 45
LATE_RELEASE_WEEK = 3
TRAITS_DTYPE = np.dtype(
    [("vacant", "?"), ("eligible", "?"), ("contact_effect", "f8"), ("cooperation_effect", "f8")], align=True
)


@dataclass(frozen=True)
class Sample:
    """The cases of one simulated wave."""

    frame: pd.DataFrame
    """Design columns and covariates."""
    base_weight: np.ndarray
    segment: np.ndarray
    post_of_segment: np.ndarray
    """The post whose territory contains each segment."""
    release_week: np.ndarray
    traits: np.ndarray
    answers: pd.DataFrame
    """The key variables of all cases, including nonrespondents."""
    standardized_answers: np.ndarray
    """Answers as z-scores about the eligible sample's weighted mean, with one column per category."""
    column_weights: np.ndarray
    """Each column's weight in the average over key variables."""


def draw_sample(design: Design, territory_urbanicity: np.ndarray, rng: np.random.Generator) -> Sample:
    """Draw one wave's sample. `territory_urbanicity` is a z-score per post."""
    case_count, post_count = design.cases, design.interviewers
    segments_per_post = max(1, round(case_count / post_count / SEGMENT_SIZE))
    segment_count = post_count * segments_per_post
    segment = np.sort(rng.choice(segment_count, case_count, p=rng.dirichlet(np.full(segment_count, 12))))
    post = segment // segments_per_post
    area_youth, area_wealth, domain_noise, segment_effect = rng.standard_normal((4, segment_count))[:, segment]
    urbanicity = territory_urbanicity[post]
    stratum = (territory_urbanicity.argsort().argsort() * 4 // post_count)[post]
    domain = np.digitize(0.5 * urbanicity - 0.5 * area_wealth + 0.7 * domain_noise, [-0.3, 0.4, 1.0])

    def draw_normal(mean: np.ndarray | float, sd: float) -> np.ndarray:
        return mean + sd * rng.standard_normal(case_count)

    def draw_bernoulli(log_odds: np.ndarray) -> np.ndarray:
        return rng.logistic(size=case_count) < log_odds

    youth, wealth = draw_normal(0.4 * area_youth, 0.92), draw_normal(0.5 * area_wealth, 0.87)
    is_apartment = draw_bernoulli(-1.2 + 0.9 * urbanicity - 0.5 * wealth)
    has_barrier = draw_bernoulli(-2.6 + 2.2 * is_apartment)
    has_children = draw_bernoulli(-1.2 + 0.8 * youth - 0.5 * is_apartment)
    has_vendor_match = draw_bernoulli(1.1 - 1.0 * is_apartment + 0.3 * wealth)
    reluctance = draw_normal(0.25 * segment_effect, 0.97)
    effect = design.covariate_effect

    traits = np.zeros(case_count, TRAITS_DTYPE)
    traits["vacant"] = _is_in_top_fraction(
        draw_normal(effect * (0.7 * ~has_vendor_match - 0.2 * wealth), 1), design.vacant_share
    )
    traits["eligible"] = ~traits["vacant"]
    is_occupied = traits["eligible"].copy()
    eligibility = draw_normal(effect * (0.7 * youth + 0.8 * has_children), 1)
    traits["eligible"][is_occupied] = _is_in_top_fraction(eligibility[is_occupied], design.eligible_share)
    contactability = effect * (
        0.35 * has_children - 0.6 * has_barrier - 0.25 * is_apartment - 0.15 * urbanicity - 0.15 * youth
    )
    traits["contact_effect"] = draw_normal(contactability - contactability.mean() - 0.15 * reluctance, 0.6)
    willingness = effect * (0.4 * has_children - 0.3 * wealth - 0.2 * urbanicity - 0.2 * has_barrier)
    traits["cooperation_effect"] = willingness - willingness.mean() - design.reluctance_sd * reluctance

    hidden_effect = design.hidden_bias * reluctance
    employment_score = draw_normal(0.3 * wealth - 0.3 * traits["contact_effect"] + 0.6 * hidden_effect, 0.9)
    answers = pd.DataFrame(
        {
            "years_of_education": np.round(
                13.5 + 2.5 * draw_normal(0.45 * wealth + 0.15 * urbanicity + 0.6 * hidden_effect, 0.85), 1
            ),
            "wellbeing_score": np.round(
                50 + 10 * draw_normal(0.2 * wealth - 0.2 * is_apartment - hidden_effect, 0.95), 1
            ),
            "ever_married": (
                draw_normal(0.7 * has_children - 0.4 * youth - 0.4 * is_apartment - hidden_effect, 0.9) > 0
            ).astype(int),
            "employment": _decode_labels(
                np.digitize(employment_score, [-0.7, -0.1]), "not working", "part time", "full time"
            ),
        }
    )
    frame = pd.DataFrame(
        {
            "segment_id": _decode_labels(segment, *(f"{number + 1:04d}" for number in range(segment_count))),
            "stratum": _decode_labels(stratum, "1", "2", "3", "4"),
            "psu": _decode_labels(post, *(f"{number + 1:03d}" for number in range(post_count))),
            "base_weight": np.round(np.array([1400, 1000, 750, 600])[domain] * np.exp(draw_normal(0, 0.15)), 1),
            "domain": _decode_labels(domain, "A", "B", "C", "D"),
            "region": _decode_labels(post % 4, "Northeast", "Midwest", "South", "West"),
            "urbanicity": _decode_labels(np.digitize(urbanicity, [-0.7, 0.4]), "rural", "suburban", "city"),
            "area_under_50_share": np.round(1 / (1 + np.exp(-0.2 - 0.4 * area_youth)), 3),
            "area_median_income": np.round(62_000 * np.exp(0.3 * area_wealth), -2),
            "vendor_age": np.where(
                has_vendor_match, np.clip(np.round(draw_normal(50 - 12 * youth, 7)), 18, 95), np.nan
            ),
            "vendor_income": _decode_labels(
                np.where(has_vendor_match, np.digitize(draw_normal(wealth, 0.6), [-0.5, 0.5]), -1),
                "low",
                "middle",
                "high",
            ),
            "dwelling_type": _decode_labels(is_apartment, "house", "apartment"),
            "access_barrier": _decode_labels(has_barrier, "no", "yes"),
            "signs_of_children": _decode_labels(has_children ^ (rng.random(case_count) < 0.1), "no", "yes"),
        }
    )
    if design.telephone:
        frame = frame.drop(columns=[*OBSERVED_COVARIATES, "segment_id", "psu"])
    weight = frame["base_weight"].to_numpy()
    release_week = np.where(rng.random(segment_count) < design.late_share, LATE_RELEASE_WEEK, 1)[segment]
    scores = _standardize_answers(answers, weight * traits["eligible"])
    post_of_segment = np.arange(segment_count) // segments_per_post
    return Sample(frame, weight, segment, post_of_segment, release_week, traits, answers, *scores)


def _is_in_top_fraction(scores: np.ndarray, fraction: float) -> np.ndarray:
    return scores >= np.quantile(scores, 1 - fraction) if fraction else np.zeros(len(scores), bool)


def _decode_labels(codes: np.ndarray, *labels: str) -> pd.api.extensions.ExtensionArray:
    return pd.array(labels, dtype="str").take(codes.astype(int), allow_fill=True)


def _standardize_answers(answers: pd.DataFrame, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    blocks = [pd.get_dummies(answers[[name]]).to_numpy(float) for name in answers]
    centred = np.hstack(blocks) - np.average(np.hstack(blocks), axis=0, weights=weight)
    column_weights = np.concatenate([np.full(block.shape[1], 1 / block.shape[1] / len(blocks)) for block in blocks])
    return centred / np.sqrt(np.average(centred**2, axis=0, weights=weight)), column_weights
