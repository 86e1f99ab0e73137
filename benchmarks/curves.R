# Rscript curves.R TABLE.csv FAMILY TASK OUTPUT.csv
# "skill" writes mgcv's held-out predictions for the folds in the column `fold`; "time" and "large"
# write the seconds of a fit.
suppressMessages(library(mgcv))
arguments <- commandArgs(TRUE)
if (arguments[3] == "large") { # raw numbers, by columns, with y last
  table <- as.data.frame(matrix(readBin(arguments[1], "double", file.size(arguments[1]) / 8), nrow = 1e6))
  names(table)[ncol(table)] <- "y"
} else {
  table <- read.csv(arguments[1], stringsAsFactors = TRUE)
}
family <- get(arguments[2])()

model <- function(rows) {
  term <- function(name) {
    distinct <- length(unique(rows[[name]]))
    if (is.factor(rows[[name]]) || distinct < 5) name else sprintf("s(%s, k = %d)", name, min(10, distinct - 1))
  }
  reformulate(sapply(setdiff(names(rows), c("y", "fold")), term), "y")
}

if (arguments[3] == "skill") {
  result <- numeric(nrow(table))
  for (fold in unique(table$fold)) {
    rows <- table[table$fold != fold, ]
    fit <- bam(model(rows), family, rows, drop.unused.levels = FALSE)
    result[table$fold == fold] <- predict(fit, table[table$fold == fold, ], type = "response")
  }
} else {
  formula <- model(table)
  once <- function() system.time(bam(formula, family, table, discrete = TRUE, nthreads = 2))[["elapsed"]]
  result <- once()
  if (result < 5) result <- once()
}
write.csv(data.frame(result), arguments[4], row.names = FALSE)
