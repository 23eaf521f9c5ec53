"""Names and labels of the estimation methods, importable without the numerical libraries."""

DEFAULT_METHOD = "shrinkage"
LEARNER_LABELS = {
    "best_subset": "Best subset",
    "pca": "Principal components",
    "lasso": "Lasso",
    "boosting": "Gradient boosting",
    "svm": "Support vector machine",
}
UNIT_LEVEL_METHODS = {
    DEFAULT_METHOD: "MrP with shrinkage",
    "mrp": "Standard MrP",
    "bart": "BART",
    "automrp": "autoMrP",
    **LEARNER_LABELS,
}
SINGLE_SURVEY_METHODS = {"fay_herriot": "Fay-Herriot"}
AREA_LEVEL_METHODS = SINGLE_SURVEY_METHODS | {"bayes": "Hierarchical Bayes", "glmm": "Binomial mixed model"}
METHOD_LABELS = UNIT_LEVEL_METHODS | AREA_LEVEL_METHODS
