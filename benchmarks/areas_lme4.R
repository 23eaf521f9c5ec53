# The fits that benchmarks/areas_speed.py lists, by glmer on pooled cells and with its derivative checks off.
suppressMessages(library(lme4))
directory <- commandArgs(trailingOnly = TRUE)[1]
fits <- read.csv(file.path(directory, "fits.csv"), colClasses = "character")
control <- glmerControl(calc.derivs = FALSE, check.conv.singular = "ignore")

for (row in seq_len(nrow(fits))) {
  train <- read.csv(file.path(directory, fits$train[row]))
  new <- read.csv(file.path(directory, fits$new[row]))
  formula <- as.formula(paste("mean ~ (1|area) + (1|region) + (1|age) + (1|educ) + (1|gXr) +", fits$predictors[row]))
  time <- system.time({
    model <- suppressWarnings(glmer(formula, train, binomial, weights = weight, control = control))
    expected <- predict(model, new, type = "response", allow.new.levels = TRUE)
  }, gcFirst = FALSE)
  writeBin(c(time[["user.self"]] + time[["sys.self"]], expected), file.path(directory, paste0(row, ".result")))
}
