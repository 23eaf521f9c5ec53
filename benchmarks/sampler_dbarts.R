# One timed fit of dbarts' rbart_vi for benchmarks/sampler_engines.py, which passes arrays as raw doubles.
suppressMessages(library(dbarts))
arguments <- commandArgs(trailingOnly = TRUE)
path <- function(name) file.path(arguments[1], name)
read <- function(name) readBin(path(name), "double", file.size(path(name)) / 8)
settings <- as.list(setNames(as.integer(arguments[-1]), c("trees", "burn_in", "draws", "thin", "seed")))

y <- read("y")
x <- matrix(read("x"), nrow = length(y), byrow = TRUE)
x_new <- matrix(read("x_new"), ncol = ncol(x), byrow = TRUE)
groups <- factor(read("groups"))
groups_new <- factor(read("groups_new"), levels = levels(groups))

set.seed(settings$seed)
time <- system.time(fit <- rbart_vi(
  x, y, test = x_new, group.by = groups, group.by.test = groups_new,
  n.trees = settings$trees, n.burn = settings$burn_in, n.samples = settings$draws * settings$thin,
  n.thin = settings$thin, n.chains = 1L, n.threads = 1L,
  keepTrees = FALSE, keepTrainingFits = FALSE, verbose = FALSE
))
mean <- fit$yhat.test + fit$ranef[, as.character(groups_new)]
writeBin(c(time[["user.self"]] + time[["sys.self"]], time[["elapsed"]], t(mean)), path("result"))
