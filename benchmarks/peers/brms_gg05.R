# The Bayes factor of x in Grodner and Gibson's data, by brms and bridge sampling.
# Usage: Rscript brms_gg05.R gg05_rc.csv bernoulli|shifted_lognormal
# It prints the CPU seconds without compiling, BF10, and the error of its log that bridgesampling states.
suppressMessages(library(brms))
options(mc.cores = 1)
arguments <- commandArgs(TRUE)
d <- read.csv(arguments[1])
d$x <- ifelse(d$condition == "objgap", 0.5, -0.5)
if (arguments[2] == "bernoulli") {
  d$y <- d$qcorrect
  shared <- c(prior(normal(0, 1.5), class = b, coef = Intercept), prior(normal(0, 1), class = sd))
  slope <- prior(normal(0, 0.5), class = b, coef = x)
} else {
  d$y <- d$RT
  shared <- c(prior(normal(6, 0.6), class = b, coef = Intercept), prior(normal(0, 0.5), class = sd),
              prior(normal(0, 1), class = sigma))
  slope <- prior(normal(0, 0.1), class = b, coef = x)
}
shared <- c(shared, prior(lkj(2), class = cor))
compile <- function(formula, priors) {
  brm(formula, d, brmsfamily(arguments[2]), prior = priors, chains = 0, save_pars = save_pars(all = TRUE))
}
models <- list(compile(y ~ 0 + Intercept + x + (x | subj) + (x | item), c(shared, slope)),
               compile(y ~ 0 + Intercept + (x | subj) + (x | item), shared))
seconds <- system.time(bridges <- lapply(models, function(model) {
  fit <- update(model, chains = 4, iter = 6000, warmup = 1000, seed = 1, refresh = 0, recompile = FALSE)
  bridge_sampler(fit, silent = TRUE)
}))
error <- sqrt(sum(sapply(bridges, function(bridge) bridgesampling::error_measures(bridge)$re2)))
cat("\n", sum(seconds[1:2]), exp(bridges[[1]]$logml - bridges[[2]]$logml), error, "\n")
