"""Names and labels of the propensity models and weighting schemes, importable without the numerical libraries."""

MODEL_LABELS = {
    "logistic": "Logistic regression",
    "logistic_pca": "Logistic with principal components",
    "lasso": "Lasso",
    "ridge": "Ridge",
    "tree": "Single tree",
    "forest": "Random forest",
    "boosting": "Boosting",
    "svm": "Support vector machine",
    "network": "Neural network",
    "bart": "Probit BART",
}
QUICK_MODELS = ("logistic", "logistic_pca", "lasso", "ridge", "forest", "boosting")

PROPENSITY_ADJUSTMENT_LABELS = {
    "ipw": "Inverse propensity",
    "trimmed": "Trimmed inverse propensity",
    "classes": "Propensity classes",
}
SCHEME_LABELS = {
    "unweighted": "No weights",
    "base": "Base weights only",
    "existing": "Your existing weight",
    "raking": "Raking to the sample",
    "balancing": "Balancing",
    "balancing_lasso": "Lasso, then balancing",
    "population_raking": "Raking to your margins",
    "population": "Best scheme, then your margins",
    **{
        f"{adjustment}_{model}": f"{adjustment_label}: {label}"
        for model, label in MODEL_LABELS.items()
        for adjustment, adjustment_label in PROPENSITY_ADJUSTMENT_LABELS.items()
    },
}
