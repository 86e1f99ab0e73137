# Times glmnet or grpreg: `Rscript worker.R glmnet`. The protocol is that of worker.py.

name <- commandArgs(TRUE)[1]
suppressMessages(library(name, character.only = TRUE))
if (name == "glmnet") doParallel::registerDoParallel(cores = 2)
options(warn = -1)

reply <- function(...) {
  cat("\n@", jsonlite::toJSON(list(...), auto_unbox = TRUE, digits = NA), "\n", sep = "")
  flush(stdout())
}

read_task <- function(folder, tighten = 1) {
  task <- jsonlite::fromJSON(file.path(folder, "task.json"))
  read <- function(file, type = "double", size = 8) {
    readBin(file.path(folder, file), type, file.size(file.path(folder, file)) / size)
  }
  X <- read("X")
  if (task$sparse) {
    X <- Matrix::sparseMatrix(i = read("indices", "integer", 4), p = read("pointers", "integer", 4),
                              x = X, dims = c(task$n, task$p), index1 = FALSE)
  } else {
    dim(X) <- c(task$n, task$p)
  }
  c(task, list(X = X, y = drop(matrix(read("y"), task$n)), folds = read("folds", "integer", 4) + 1,
               tighten = tighten))
}

tweedie <- function() {
  family <- quasipoisson()
  family$variance <- function(mu) mu^1.5
  family$dev.resids <- function(y, mu, wt) 4 * wt * (sqrt(y) - sqrt(mu))^2 / sqrt(mu)
  family
}

contestants <- list(
  glmnet = function(task) {
    X <- task$X
    y <- if (task$family == "cox") survival::Surv(task$y[, 1], task$y[, 2]) else task$y
    family <- switch(task$family, gamma = Gamma("log"), tweedie = tweedie(),
                     negative_binomial = MASS::negative.binomial(task$theta),
                     gaussian = if (task$responses > 1) "mgaussian" else "gaussian", task$family)
    glmnet.control(factory = TRUE)
    if (task$default) {
      fit <- function(f, ...) f(X, y, family = family, alpha = task$l1_ratio, cox.ties = "efron", ...)
      return(list(call = function() if (task$mode == "cv") fit(cv.glmnet, parallel = TRUE) else fit(glmnet)))
    }
    glmnet.control(fdev = 0, devmax = 1, thresh = 1e-7 * task$tighten, epsnr = 1e-6 * task$tighten, maxit = 1e8)
    fit <- function(f, ...) {
      f(X, y, family = family, alpha = task$l1_ratio, lambda = task$lambdas, cox.ties = "efron", ...)
    }
    read <- function(path) {
      betas <- if (is.list(path$beta)) path$beta else list(path$beta)
      list(aperm(simplify2array(lapply(betas, as.matrix), except = NULL), c(3, 1, 2)),
           if (is.null(path$a0)) 0 * path$lambda else path$a0)
    }
    if (task$mode == "predict") {
      model <- fit(glmnet)
      list(call = function() predict(model, X))
    } else if (task$mode == "cv") {
      list(call = function() fit(cv.glmnet, foldid = task$folds, parallel = TRUE)$glmnet.fit, read = read)
    } else {
      list(call = function() fit(glmnet), read = read)
    }
  },
  grpreg = function(task) {
    group <- (seq_len(task$p) - 1) %/% (if (task$penalty == "group") task$group_size else 1) + 1
    penalty <- c(group = "grLasso", mcp = "grMCP", scad = "grSCAD")[[task$penalty]]
    fit <- function(f, ...) {
      f(task$X, task$y, group, penalty = penalty, family = task$family, lambda = task$lambdas,
        gamma = if (penalty == "grSCAD") 3.7 else 3, eps = 1e-4 * task$tighten, max.iter = 1e8, ...)
    }
    list(call = function() if (task$mode == "cv") fit(cv.grpreg, fold = task$folds)$fit else fit(grpreg),
         read = function(path) list(path$beta[-1, ], path$beta[1, ]))
  }
)
contestant <- contestants[[name]]

memory <- function(field) {
  as.numeric(gsub("\\D", "", grep(field, readLines("/proc/self/status"), value = TRUE))) / 1024
}

run <- function(job) {
  entry <- contestant(read_task(job$folder, job$tighten))
  gc()
  cat("5", file = "/proc/self/clear_refs")
  before <- memory("VmRSS")
  times <- c()
  reply(started = TRUE)
  while (length(times) < job$repeats && sum(times) < job$budget) {
    start <- Sys.time()
    result <- entry$call()
    times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
    if (length(times) == 1) reply(megabytes = memory("VmHWM") - before)
  }
  if (!is.null(entry$read)) {
    parts <- entry$read(result)
    writeBin(as.double(parts[[1]]), file.path(job$folder, "coefs"))
    writeBin(as.double(parts[[2]]), file.path(job$folder, "intercepts"))
  }
  reply(seconds = min(times))
}

attempt <- function(code) tryCatch(code, error = function(e) reply(error = conditionMessage(e)))

reply(version = format(packageVersion(name)))
input <- file("stdin", "r")
while (length(line <- readLines(input, 1))) {
  job <- jsonlite::fromJSON(line)
  attempt(contestant(read_task(job$miniature))$call())
  parallel::mccollect(parallel::mcparallel(attempt(run(job))))
  reply(done = TRUE)
}
