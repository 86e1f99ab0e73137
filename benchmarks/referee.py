"""The optimality certificate, recomputed in plain NumPy with no code from the package.

    referee = Referee(X, y, family="poisson", l1_ratio=0.5, weights=w)
    referee.kkt(path.lambdas, path.coefs, path.intercepts)      # one value per lambda

Inside, every linear predictor has the shape (rows, lambdas, K), with K = 1 for a single response.
"""

from functools import cached_property

import numpy as np
from scipy import optimize, sparse, special

BLOCK = 4_000_000  # entries of the largest array formed at once


def glm_loss(family, y, eta, power=1.5, theta=None):
    """Half the unit deviance of each row, summed over the last axis."""
    if family == "gaussian":
        loss = (y - eta) ** 2 / 2
    elif family == "binomial":
        loss = np.logaddexp(0, eta) - y * eta + special.xlogy(y, y) + special.xlogy(1 - y, 1 - y)
    elif family == "multinomial":
        loss = special.xlogy(y, y) - y * special.log_softmax(eta, axis=-1)
    elif family == "poisson":
        loss = special.xlogy(y, y) - y * eta - y + np.exp(eta)
    elif family == "gamma":
        loss = y * np.exp(-eta) - 1 + eta - np.log(y)
    elif family == "tweedie":
        a, b = 1 - power, 2 - power
        loss = y**b / (a * b) - y * np.exp(a * eta) / a + np.exp(b * eta) / b
    else:
        mu, theta = np.exp(eta), np.minimum(theta, 1e100)
        loss = special.xlogy(y, y) - y * eta - (y + theta) * (np.log1p(y / theta) - np.log1p(mu / theta))
    return loss.sum(axis=-1)


def glm_slope(family, y, eta, power=1.5, theta=None):
    """The derivative of `glm_loss` in eta."""
    if family == "gaussian":
        return eta - y
    if family == "binomial":
        return special.expit(eta) - y
    if family == "multinomial":
        return special.softmax(eta, axis=-1) - y
    mu = np.exp(eta)
    if family == "poisson":
        return mu - y
    if family == "gamma":
        return 1 - y / mu
    if family == "tweedie":
        return np.exp((2 - power) * eta) - y * np.exp((1 - power) * eta * (y > 0))
    return (mu - y) / (1 + mu / theta)


def share_loss(link, y, eta):
    """Half the unit deviance of a share y under the probit or cloglog link, and its derivative."""
    if link == "probit":
        yes, no, density = special.log_ndtr(eta), special.log_ndtr(-eta), -(eta**2 + np.log(2 * np.pi)) / 2
    else:
        no = -np.exp(eta.clip(-700, 700))
        yes, density = np.log(-np.expm1(no)), eta.clip(-700, 700) + no
    loss = special.xlogy(y, y) + special.xlogy(1 - y, 1 - y) - y * yes - (1 - y) * no
    hazard = np.exp(density - no) if link == "probit" else -no
    return loss, (1 - y) * hazard - y * np.exp(density - yes)


def quantile_loss(residual, level, bandwidth):
    """The check loss of y - eta smoothed by a logistic kernel, less its least value; and its derivative in eta."""
    least = bandwidth * (special.entr(level) + special.entr(1 - level))
    loss = level * residual + bandwidth * np.logaddexp(0, -residual / bandwidth) - least
    return loss, special.expit(-residual / bandwidth) - level


def ordinal_loss(codes, eta, thresholds):
    """For `eta` (rows, L) and `thresholds` (L, K - 1): the loss, and its derivatives in a row's two thresholds."""
    edges = np.pad(thresholds.T, ((1, 1), (0, 0)), constant_values=(-np.inf, np.inf))
    low, high = edges[codes] - eta, edges[codes + 1] - eta
    expit = special.expit
    chance = np.where(low > 0, expit(-low) - expit(-high), expit(high) - expit(low))
    return -np.log(chance), expit(low) * expit(-low) / chance, -expit(high) * expit(-high) / chance


def subdistribution_members(time, event, competing, w):
    """Each row's weight in the risk set of each distinct event time, under Fine and Gray's model."""
    censored = ~(event | competing)
    moments = np.unique(time[censored])[:, None]
    leaving = (censored & (time == moments)) @ w  # after any event at the same time
    staying = 1 - leaving / (leaving + (time > moments) @ w)
    times = np.unique(time[event])[:, None]
    before = [np.where(moments < own, staying[:, None], 1).prod(axis=0) for own in (times[:, 0], time)]
    return np.where(times <= time, 1, competing * before[0][:, None] / before[1])


def cox_stratum(time, event, start, w, eta, efron, member=None):
    """Negative log partial likelihood (lambdas,) and its derivative in eta (rows, lambdas).

    Each of the d events tied at a time carries their mean weight, and Efron's k-th one leaves
    k / d of their risk out of the denominator, as in `survival::coxph`.
    """
    dead = np.flatnonzero(event)
    if dead.size == 0:
        return np.zeros(eta.shape[1]), np.zeros_like(eta)
    dead = dead[np.argsort(time[dead])]
    times, first, tie, count = np.unique(time[dead], True, True, True)
    eta = eta - eta.max(axis=0)
    risk = w[:, None] * np.exp(eta if eta.min() > -500 else eta.astype(np.longdouble))
    if start is not None:  # spelled out, because a difference of cumulative sums cancels
        member = (start < times[:, None]) & (times[:, None] <= time)
    if member is None:
        order = np.argsort(time)
        at_risk = np.cumsum(risk[order[::-1]], axis=0)[::-1][np.searchsorted(time[order], times)]
    else:
        at_risk = member @ risk
    share = ((np.arange(dead.size) - first[tie]) / count[tie] * efron)[:, None]
    denominator = at_risk[tie] - share * np.add.reduceat(risk[dead], first)[tie]
    mean_weight = (np.add.reduceat(w[dead], first) / count)[tie, None]
    loss = (mean_weight * np.log(denominator)).sum(axis=0) - w[dead] @ eta[dead]

    jumps = np.add.reduceat(mean_weight / denominator, first)
    if member is None:
        cumulative = np.vstack([np.zeros_like(jumps[:1]), np.cumsum(jumps, axis=0)])
        hazard = cumulative[np.searchsorted(times, time, side="right")]
    else:
        hazard = member.T @ jumps
    hazard[dead] -= np.add.reduceat(mean_weight * share / denominator, first)[tie]
    return loss.astype(float), (risk * hazard).astype(float) - (w * event)[:, None]


def penalty_slope(kind, size, threshold, gamma):
    """The derivative of the lasso, SCAD or MCP at a coefficient (or group) of this size."""
    if kind == "mcp":
        return np.maximum(threshold - size / gamma, 0)
    if kind == "scad":
        return np.clip((gamma * threshold - size) / (gamma - 1), 0, threshold)
    return threshold + 0 * size


def minimise(objective, point, bounds):
    """L-BFGS-B, then Newton's method on the coordinates off their bounds, down to rounding error."""
    with np.errstate(all="ignore"):
        options = {"ftol": 1e-15, "gtol": 1e-10, "maxiter": 300}
        point = optimize.minimize(objective, point, jac=True, bounds=bounds, options=options).x
        inside = np.eye(len(point))[(bounds[:, 0] < point) & (point < bounds[:, 1])]
        for _ in range(2 if len(inside) else 0):
            gradient = inside @ objective(point)[1]
            hessian = (
                np.array([inside @ objective(point + 1e-6 * axis)[1] - gradient for axis in inside]) / 1e-6
            )
            moved = np.clip(point - np.linalg.lstsq(hessian, gradient, rcond=1e-5)[0] @ inside, *bounds.T)
            if np.abs(inside @ objective(moved)[1]).max() < np.abs(gradient).max():
                point = moved
    return point


class Referee:
    """One penalised problem, stated as plain arrays.

    Parameters
    ----------
    X, y
        Dense or sparse X. `y` is 0/1 or a proportion (binomial), labels or an indicator matrix
        (multinomial; classes in sorted order), labels (ordinal), a matrix (multi-response), or for Cox a tuple
        `(time, event[, start[, strata]])`. For "fine_gray" the event is 0 (censored), 1 (the cause) or more.
    penalty, l1_ratio, gamma
        "lasso", "scad" or "mcp" for the sparse part. `l1_ratio=0` is ridge.
    factors, lower, upper
        One value per column, or a scalar. A group's factor is the mean of its columns' factors; a
        column whose factor is 0 or infinite belongs to no group.
    groups, within
        One group label per column, and the share of the threshold that goes to a plain L1 term
        (the sparse group lasso). A group's size is its number of varying columns.
    edges
        Pairs of columns, each listed once, whose squared differences replace the ridge part (GraphNet).
    grouped
        Whether a column's K coefficients enter together. True by default for a multi-response fit.
    theta
        The negative binomial's theta: a scalar, or one per lambda.
    link, level, delta, bandwidth, spread, thresholds
        As the package's families have them, with thresholds as (L, K - 1); `learned` reads them from a path.
    """

    def __init__(
        self, X, y, family="gaussian", *, penalty="lasso", l1_ratio=1.0, gamma=None, factors=1.0,
        lower=-np.inf, upper=np.inf, groups=None, within=0.0, grouped=None, edges=None, weights=None, offset=None,
        standardize=True, intercept=True, power=1.5, theta=np.inf, ties="efron", link="logit", level=0.5,
        delta=None, bandwidth=None, spread=1.0, thresholds=None,
    ):  # fmt: skip
        n, p = X.shape
        w = np.ones(n) if weights is None else np.asarray(weights, float)
        keep = w > 0
        self.w = w[keep] / w.sum()
        self.family, self.power, self.ties = family, power, ties
        self.link, self.delta, self.spread = link, delta, spread
        self.level, self.bandwidth = np.atleast_1d(level), np.atleast_1d(bandwidth)
        # The parameters that vary with lambda, as (1 or L, count).
        self.theta = np.reshape(theta, (-1, 1)) * 1.0 if thresholds is None else np.array(thresholds, ndmin=2)
        self.survival = family in ("cox", "fine_gray")
        relative = self.survival or family == "ordinal"
        self.intercept = intercept and not relative
        # A quantile's loss and coefficients are in this unit.
        self.unit = spread if family == "quantile" else 1.0
        self._read_response(y, keep)
        offset = np.zeros(n) if offset is None else np.asarray(offset, float)
        self.offset = offset.reshape(n, 1, -1)[keep]
        self._read_columns(X, keep, centre=intercept or relative)
        self.s = (self.sd if standardize else np.ones(p)) / self.unit

        self.penalty, self.l1_ratio = penalty, l1_ratio
        self.gamma = gamma or {"scad": 3.7, "mcp": 3.0}.get(penalty)
        self.factors, self.lower, self.upper = (np.full(p, v, float) for v in (factors, lower, upper))
        self.grouped = family == "gaussian" if grouped is None else grouped
        self.within = within
        left_out = np.isinf(self.factors)
        self.dead |= left_out
        self.factors[left_out] = 0
        labels = np.arange(p) if groups is None else np.unique(groups, return_inverse=True)[1]
        labels = np.unique(
            np.where((self.factors > 0) & ~self.dead, labels, p + np.arange(p)), return_inverse=True
        )[1]
        self.labels, self.members = labels, sparse.csr_array((np.ones(p), (labels, np.arange(p))))
        self.group_factors = (np.bincount(labels, self.factors) / np.sqrt(np.bincount(labels)))[labels]
        self.quadratic = sparse.diags_array(self.factors)
        if edges is not None:
            first, second = np.reshape(edges, (-1, 2)).T
            roots = np.sqrt(self.factors) * ~self.dead
            links = sparse.coo_array((roots[first] * roots[second], (first, second)), shape=(p, p))
            self.quadratic = sparse.diags_array((links + links.T).sum(axis=0)) - links - links.T
        self.c = spread if family == "huber" and l1_ratio > 0 else 1.0
        if family == "gaussian" and 0 < l1_ratio < 1:
            target = (self.y - self.offset)[:, 0]
            self.c = np.sqrt(np.mean(self.w @ (target - self.w @ target) ** 2)) or 1.0

    def _read_response(self, y, keep):
        if self.survival:
            time, event, start, strata = (*y, None, None)[:4]
            self.time, self.event = np.asarray(time, float)[keep], np.asarray(event)[keep] == 1
            self.competing = np.asarray(event)[keep] > 1
            self.start = None if start is None else np.asarray(start, float)[keep]
            strata = np.zeros(len(self.w)) if strata is None else np.asarray(strata)[keep]
            self.strata = [np.flatnonzero(strata == label) for label in np.unique(strata)]
            self.y, self.K = self.event.astype(float)[:, None, None], 1
            return
        y = np.asarray(y)
        if self.family == "multinomial" and y.ndim == 1:
            y = y[:, None] == np.unique(y)
        if self.family == "ordinal":
            self.codes = np.unique(y, return_inverse=True)[1][keep]
        self.y = y.astype(float).reshape(len(y), 1, -1)[keep]
        self.K = len(self.level) if self.family == "quantile" else self.y.shape[2]

    def _read_columns(self, X, keep, centre):
        """Keep `self.X - self.shift` as the (centred) columns, and `self.mean` as what was taken off."""
        if sparse.issparse(X) and X.shape[0] * X.shape[1] > BLOCK:
            X = sparse.csc_array(X, dtype=float)[keep]
            mean = self.w @ X
            variance = self.w @ X.multiply(X) - mean**2
            constant = (X.max(axis=0) - X.min(axis=0)).toarray().ravel() == 0
            self.X, self.shift = X, mean * centre
        else:
            X = np.asarray(X.toarray() if sparse.issparse(X) else X, float)[keep]
            mean = self.w @ X
            centred = X - mean
            variance = np.einsum("i,ij,ij->j", self.w, centred, centred)
            constant = np.ptp(X, axis=0) == 0
            self.X, self.shift = centred if centre else X, np.zeros_like(mean)
        self.mean, self.dead = mean * centre, constant & (centre | (mean == 0))
        self.sd = np.sqrt(np.where(constant, 1, variance))

    def _eta(self, coefs, levels):
        """`coefs` is (p, L, K), and `levels` (L, K) is the predictor at the columns' means."""
        flat = coefs.reshape(len(coefs), -1)
        eta = self.X @ flat + (levels.ravel() - self.shift @ flat)
        return eta.reshape(-1, *levels.shape) + self.offset

    def _cox(self, eta):
        loss, slope = 0, np.empty_like(eta)
        for rows in self.strata:
            start = None if self.start is None else self.start[rows]
            time, event, w, member = self.time[rows], self.event[rows], self.w[rows], None
            if self.family == "fine_gray":
                member = subdistribution_members(time, event, self.competing[rows], w)
            part, slope[rows, :, 0] = cox_stratum(
                time, event, start, w, eta[rows, :, 0], self.ties == "efron", member
            )
            loss = loss + part
        return loss, slope

    def _rows(self, eta, theta):
        """Each row's loss (rows, L) and its derivative, for the losses that are sums over rows."""
        if self.family == "huber":
            loss, slope = (
                special.huber(self.delta, eta - self.y),
                np.clip(eta - self.y, -self.delta, self.delta),
            )
        elif self.family == "quantile":
            loss, slope = (own / self.unit for own in quantile_loss(self.y - eta, self.level, self.bandwidth))
        elif self.family == "ordinal":
            loss, low, high = ordinal_loss(self.codes, eta[:, :, 0], theta)
            return loss, -(low + high)[:, :, None]
        elif self.link != "logit":
            loss, slope = share_loss(self.link, self.y, eta)
        else:
            return (
                function(self.family, self.y, eta, self.power, theta) for function in (glm_loss, glm_slope)
            )
        return loss.sum(axis=-1), slope

    def _loss(self, eta, theta):
        return self._cox(eta)[0] if self.survival else self.w @ next(iter(self._rows(eta, theta)))

    def _threshold_gradient(self, eta, theta):
        """(L, K - 1) for the ordinal family, and otherwise (L, 0)."""
        if self.family != "ordinal":
            return np.empty((len(theta), 0))
        _, low, high = ordinal_loss(self.codes, eta[:, :, 0], theta)
        members = (self.codes[:, None] == np.arange(theta.shape[1] + 1)) * self.w[:, None]
        return high.T @ members[:, :-1] + low.T @ members[:, 1:]

    def _gradient(self, eta, theta):
        """The loss's gradient in the slopes (p, L, K), in the user's units, and in the intercept."""
        _, slope = self._cox(eta) if self.survival else self._rows(eta, theta)
        slope = slope if self.survival else slope * self.w[:, None, None]
        total = slope.sum(axis=0)
        gradient = self.X.T @ slope.reshape(len(slope), -1) - np.outer(self.shift, total)
        gradient[self.dead] = 0
        return gradient.reshape(-1, *total.shape), total

    @cached_property
    def null_gradient(self):
        """The gradient (p, 1, K) once the intercept and the unpenalised columns are fitted."""
        free = np.flatnonzero((self.factors == 0) & ~self.dead)
        average, shift = self.w @ self.y[:, 0], self.w @ self.offset[:, 0]
        unit, start, gaps = 1.0, np.zeros((1 + free.size, self.K)), np.empty(0)
        if self.family == "gaussian":
            unit = np.std(self.y - self.offset) or 1.0
            start[0] = (average - shift) / unit
        elif self.family in ("huber", "quantile"):
            unit = self.spread
            start[0] = np.quantile(self.y - self.offset, self.level) / unit
        elif self.family == "ordinal":  # the first threshold, and the gaps between them
            gaps = np.diff(special.logit(np.bincount(self.codes, self.w).cumsum()[:-1]) + shift, prepend=0)
        elif self.family == "binomial":
            start[0] = special.logit(average)
        elif not self.survival:
            start[0] = np.log(np.maximum(average, 1e-300) / (self.w @ np.exp(self.offset[:, 0])))
        start[0] *= self.intercept
        scale, loss_unit = np.r_[unit, unit / self.sd[free]][:, None], (unit / self.unit) ** 2

        def predictor(point):
            theta = point[None, start.size :].cumsum(axis=1) if gaps.size else self.theta[:1]
            point = point[: start.size].reshape(start.shape) * scale
            coefs = np.zeros((len(self.sd), 1, self.K))
            coefs[free, 0] = point[1:]
            return self._eta(coefs, point[:1]), theta

        def objective(point):
            fit = predictor(point)
            gradient, total = self._gradient(*fit)
            both = np.vstack([total, gradient[free, 0]]) * scale
            in_gaps = self._threshold_gradient(*fit)[0, ::-1].cumsum()[::-1]
            return self._loss(*fit)[0] / loss_unit, np.r_[both.ravel(), in_gaps] / loss_unit

        point = np.r_[start.ravel(), gaps]
        closed = self.family not in ("huber", "quantile", "ordinal") and self.link == "logit"
        if free.size or not closed or (self.intercept and self.offset.any() and self.family != "gaussian"):
            reach = np.inf if self.intercept else 0
            lower, upper = np.r_[-reach, self.lower[free]], np.r_[reach, self.upper[free]]
            bounds = np.repeat(np.c_[lower, upper] / scale, self.K, axis=0)
            floors = np.where(np.arange(gaps.size), 1e-9, -np.inf)
            point = minimise(objective, point, np.r_[bounds, np.c_[floors, np.full(gaps.size, np.inf)]])
        return self._gradient(*predictor(point))[0]

    def _group_norms(self, values):
        """The L2 norm of the group that each entry of `values` (p, L, K) belongs to."""
        squares = (values**2).sum(axis=2, keepdims=True) if self.grouped else values**2
        sums = self.members @ squares.reshape(len(values), -1)
        return np.sqrt(sums)[self.labels].reshape(squares.shape)

    def lambda_max(self):
        """The smallest lambda that zeroes every penalised slope (not for a sparse group lasso)."""
        gradient = self.null_gradient / self.s[:, None, None]
        blocked = np.where(gradient > 0, self.lower[:, None, None], self.upper[:, None, None]) == 0
        norms = self._group_norms(np.where(blocked, 0, gradient)).max(axis=(1, 2))
        penalised = self.group_factors > 0
        return np.max(norms[penalised] / self.group_factors[penalised]) / self.l1_ratio

    def _blocks(self, coefs, intercepts):
        """Yield a slice of the path, with its coefficients (p, L, K), predictor and theta."""
        count = len(coefs)
        coefs = np.asarray(coefs, float).reshape(count, -1, self.K)
        levels = self.mean @ coefs
        if intercepts is not None:
            levels = levels + np.reshape(intercepts, (count, -1))
        theta = np.broadcast_to(self.theta, (count, self.theta.shape[1]))
        step = max(1, BLOCK // (max(self.X.shape) * self.K))
        for part in (slice(i, i + step) for i in range(0, count, step)):
            block = np.ascontiguousarray(coefs[part].transpose(1, 0, 2))
            yield part, block, self._eta(block, levels[part]), theta[part]

    def loss(self, coefs, intercepts=None):
        """The weighted mean of half the unit deviance, per lambda.

        For Cox it is the negative log partial likelihood with weights that sum to 1.
        """
        return np.concatenate([self._loss(eta, t) for _, _, eta, t in self._blocks(coefs, intercepts)])

    def _violations(self, lambdas, coefs, gradient):
        """The smallest subgradient of the objective, entry by entry, for unit-variance columns."""
        s, sd, factors, group_factors, lower, upper = (
            v[:, None, None]
            for v in (self.s, self.sd, self.factors, self.group_factors, self.lower, self.upper)
        )
        lambdas, scaled = lambdas[:, None], coefs * s
        pulls = (self.quadratic @ scaled.reshape(len(scaled), -1)).reshape(scaled.shape)
        smooth = gradient / s + lambdas * (1 - self.l1_ratio) / self.c * pulls
        single = lambdas * self.l1_ratio * factors * self.within
        norms = self._group_norms(scaled)
        joint = lambdas * self.l1_ratio * group_factors * (1 - self.within)
        joint = penalty_slope(self.penalty, norms, joint, self.gamma)
        smooth += joint * scaled / np.where(norms > 0, norms, 1) + single * np.sign(scaled)

        # Each entry's subgradients fill [low, high], which a bound that is touched leaves open.
        low = np.where(coefs <= lower * (1 - 1e-10), -np.inf, smooth - single * (coefs == 0))
        high = np.where(coefs >= upper * (1 - 1e-10), np.inf, smooth + single * (coefs == 0))
        smallest = np.clip(0, low, high)
        left = self._group_norms(smallest)
        smallest *= np.where(norms > 0, 1, np.maximum(left - joint, 0) / np.where(left > 0, left, 1))
        illegal = (coefs < lower * (1 + 1e-10)) | (coefs > upper * (1 + 1e-10))
        illegal |= self.dead[:, None, None] & (coefs != 0)
        return np.where(illegal, np.inf, np.abs(smallest) * s / sd)

    def kkt(self, lambdas, coefs, intercepts=None):
        """The certificate at each lambda, for `coefs` (L, p) or (L, p, K) in the user's units."""
        lambdas = np.atleast_1d(np.asarray(lambdas, float))
        worst = np.empty(len(lambdas))
        for part, block, eta, theta in self._blocks(coefs, intercepts):
            gradient, total = self._gradient(eta, theta)
            slopes = self._violations(lambdas[part], block, gradient).max(axis=(0, 2))
            others = np.c_[total * self.intercept, self._threshold_gradient(eta, theta)]
            worst[part] = np.maximum(slopes, np.abs(others).max(axis=1))
        g0 = np.max(np.abs(self.null_gradient) / self.sd[:, None, None])
        rounding = 1e-12 * (1 if self.family == "gamma" else np.abs(self.y).max() / self.unit**2)
        if g0 <= rounding:  # nothing to explain, so only the null model will do
            return np.where(worst <= 10 * rounding, 0, np.inf)
        return worst / np.clip(lambdas * self.l1_ratio / self.unit, 1e-4 * g0, g0)


def learned(models):
    """The options of `Referee` that the fit has chosen, from the package's models along a path."""
    first = models[0].family
    options = {
        name: getattr(first, name) for name in ("delta", "bandwidth", "spread") if hasattr(first, name)
    }
    varying = [name for name in ("theta", "thresholds") if hasattr(first, name)]
    return options | {name: [getattr(model.family, name) for model in models] for name in varying}


def kkt(X, y, path, family="gaussian", **problem):
    """The certificate of anything with `lambdas`, `coefs` and `intercepts`; options as `Referee`."""
    return Referee(X, y, family, **problem).kkt(path.lambdas, path.coefs, path.intercepts)
