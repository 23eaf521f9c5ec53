"""The hierarchical Bayes model for two surveys, after Raghunathan et al. (2007).

On the arcsine scale, the reference survey measures theta in telephone households and phi in the others, and the
large survey measures (1 + delta) theta. If the reference survey is not split, theta is the value in all households.
"""

from dataclasses import astuple, replace

import numpy as np

from fieldcast.models.areas.area_models.gibbs import BIAS, GAP, TRUTH, GibbsChain, Measurements
from fieldcast.models.areas.area_models.inputs import AreaModelInputs, estimate_all_households
from fieldcast.models.areas.area_models.results import (
    LARGE,
    NONTELEPHONE,
    REFERENCE,
    TELEPHONE,
    AreaModelFit,
    Parameter,
)
from fieldcast.models.areas.area_models.transforms import from_arcsine, summarise_area_draws, to_arcsine
from fieldcast.models.bart.diagnostics import compute_rhat
from fieldcast.models.estimate import Estimate
from fieldcast.models.progress import ProgressCallback

CHAIN_COUNT, WARMUP_SWEEPS, DRAW_COUNT = 2, 80, 400
MAX_RHAT, MAX_ATTEMPTS, RHAT_CELL_COUNT = 1.05, 3, 200
PARAMETER_LABELS = {
    "delta": "The large survey's relative bias (arcsine scale)",
    "contrast": "How far the large survey stretches local differences (1: not at all)",
    "area_sd": "Spread between areas (arcsine scale)",
    "bias_sd": "Spread of the bias between areas (arcsine scale)",
    "telephone_gap": "Non-telephone less telephone households",
}


def fit_hierarchical_bayes(
    inputs: AreaModelInputs, rng: np.random.Generator, progress: ProgressCallback
) -> tuple[AreaModelFit, list[str]]:
    """Return the fitted model, and a note if it did not converge. Each retry doubles the thinning."""
    data, offset, mean_theta = _linearise_bias(_build_measurements(inputs), rng)
    chains = [GibbsChain(data, child) for child in rng.spawn(CHAIN_COUNT)]
    for sweep in range(WARMUP_SWEEPS):
        for chain in chains:
            chain.run_sweep(adaptation_rate=3 / np.sqrt(sweep + 4))

    def draw_outputs(chain: GibbsChain) -> tuple[np.ndarray, list[float]]:
        components, fitted = chain.draw_components()
        truth = from_arcsine(components[..., TRUTH].astype(np.float32))
        gaps = []
        if inputs.telephone_share is not None:
            gap = from_arcsine((components[..., TRUTH] + components[..., GAP]).astype(np.float32)) - truth
            truth += (1 - inputs.telephone_share[:, None]) * gap
            gaps = [gap.mean()]
        bias = (from_arcsine((fitted + offset).astype(np.float32)) - truth[data.area, data.period])[
            chain.is_large_survey
        ].mean()
        sds = np.hypot(*chain.local_sds)
        return truth, [bias, components[..., BIAS].mean() / mean_theta, chain.contrast, *sds[:2], *gaps]

    cell_draws = np.empty((CHAIN_COUNT, DRAW_COUNT, len(inputs.areas), data.period_count), np.float32)
    scalar_draws = np.empty((CHAIN_COUNT, DRAW_COUNT, 3 + 2 + (inputs.telephone_share is not None)))
    rhat_cells = rng.permutation(cell_draws[0, 0].size)[:RHAT_CELL_COUNT]
    for attempt in range(MAX_ATTEMPTS):
        for draw in range(DRAW_COUNT):
            if draw % 20 == 0:
                progress(1 - 0.3**attempt * (1 - 0.7 * draw / DRAW_COUNT), "Fitting the Bayesian model")
            for chain_index, chain in enumerate(chains):
                for _ in range(2**attempt):
                    chain.run_sweep()
                cell_draws[chain_index, draw], scalar_draws[chain_index, draw] = draw_outputs(chain)
        max_rhat = float(
            compute_rhat(
                np.dstack([cell_draws.reshape(CHAIN_COUNT, DRAW_COUNT, -1)[..., rhat_cells], scalar_draws[..., :1]])
            ).max()
        )
        if max_rhat <= MAX_RHAT:
            break

    bias, *summaries = map(Estimate.from_draws, scalar_draws.reshape(CHAIN_COUNT * DRAW_COUNT, -1).T)
    parameters = [
        Parameter(*names, *astuple(summary))
        for names, summary in zip(PARAMETER_LABELS.items(), summaries, strict=False)
    ]
    values = summarise_area_draws(inputs, cell_draws.reshape(-1, *cell_draws.shape[2:]))
    convergence_notes = [f"The Bayesian model did not settle (R-hat {max_rhat:.2f}), so do not rely on its figures."]
    model = AreaModelFit("bayes", "Hierarchical Bayes", values, bias, parameters, max_rhat)
    return model, convergence_notes if max_rhat > MAX_RHAT else []


def _build_measurements(inputs: AreaModelInputs) -> Measurements:
    """Stack the sources' arcsine estimates as measurements with an additive bias."""
    telephone_share, sources = inputs.telephone_share, inputs.sources
    parts = [(to_arcsine(sources[LARGE]), 1, 0.0)]
    if telephone_share is None:
        parts.append((to_arcsine(estimate_all_households(inputs)), 0, 0.0))
    else:
        parts += [(to_arcsine(sources[TELEPHONE]), 0, 0.0), (to_arcsine(sources[NONTELEPHONE]), 0, 1.0)]
        if REFERENCE in sources:
            # The total has the same interviews as its parts, so it is used only where they are missing.
            combined = to_arcsine(sources[REFERENCE])
            has_parts = sources[TELEPHONE].is_observed | sources[NONTELEPHONE].is_observed
            parts.append((replace(combined, size=combined.size * ~has_parts), 0, np.nan))
    area, period, part = np.nonzero(np.dstack([direct.is_observed for direct, _, _ in parts]))
    value = np.dstack([direct.estimate for direct, _, _ in parts])[area, period, part]
    variance = 1 / np.dstack([direct.size for direct, _, _ in parts])[area, period, part]
    loadings = np.array([(1.0, bias, gap) for _, bias, gap in parts])[part, : 2 if telephone_share is None else 3]
    if telephone_share is not None:
        loadings[:, GAP] = np.where(np.isnan(loadings[:, GAP]), 1 - telephone_share[area], loadings[:, GAP])
    return Measurements(area, period, value, variance, loadings, inputs.z_scores, inputs.region, len(inputs.periods))


def _linearise_bias(additive: Measurements, rng: np.random.Generator) -> tuple[Measurements, np.ndarray, float]:
    """Expand (1 + delta) theta about a pilot fit of the shared effects, so that every update is conjugate.

    This drops only the product of theta's and delta's deviations from the fit. Returns the measurements, the offset
    subtracted from each value, and the mean theta. The bias component is delta times that mean, in theta's units.
    """
    pilot, fits = GibbsChain(additive, rng), []
    for sweep in range(30):
        pilot.run_sweep(adaptation_rate=3 / np.sqrt(sweep + 4))
        fits.append(pilot.compute_shared_effects())
    fit, is_large = np.mean(fits[10:], axis=0)[additive.area, additive.period], pilot.is_large_survey
    mean_theta = max(float(fit[is_large, TRUTH].mean()), 0.05)
    theta = np.maximum(fit[is_large, TRUTH], mean_theta / 4)
    delta = np.clip(fit[is_large, BIAS].mean() / mean_theta, -0.75, 3)
    loadings, offset = additive.loadings.copy(), np.zeros(len(is_large))
    loadings[is_large, TRUTH] = 1 + delta
    loadings[is_large, BIAS] = theta / mean_theta
    offset[is_large] = -delta * theta
    return replace(additive, value=additive.value - offset, loadings=loadings), offset, mean_theta
