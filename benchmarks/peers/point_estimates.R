# Estimates with standard errors by TAM, mirt or lme4. Prints the wall seconds after loading.
# Usage: Rscript point_estimates.R PACKAGE MODEL data.csv
arguments <- commandArgs(TRUE)
package <- arguments[1]
model <- arguments[2]
suppressMessages(library(package, character.only = TRUE))
d <- read.csv(arguments[3])
fit <- switch(package,
  TAM = function() {
    estimator <- if (model %in% c("PCM", "RSM")) tam.mml else tam.mml.2pl
    tam.se(estimator(d, irtmodel = model, verbose = FALSE))
  },
  mirt = function() coef(mirt(d, 1, itemtype = model, SE = TRUE, verbose = FALSE), printSE = TRUE),
  lme4 = function() {
    coef(summary(if (model == "bernoulli") {
      glmer(acc ~ x + (x | subj) + (x | item), d, family = binomial)
    } else {
      lmer(log(rt) ~ x + (x | subj) + (x | item), d)
    }))
  }
)
cat("\n", system.time(suppressMessages(fit()))[["elapsed"]], "\n")
