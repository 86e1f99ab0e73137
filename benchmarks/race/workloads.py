"""Data shaped like users' own, on raw columns. Each generator takes rows, columns and a random generator."""

import numpy as np
from scipy import ndimage, signal, sparse, special


def _signal(X, count, spread, random, among=None):
    """A linear predictor with this standard deviation, from `count` columns with like effects per deviation."""
    chosen = random.choice(X.shape[1] if among is None else among, count, replace=False)
    columns = X[:, chosen].toarray() if sparse.issparse(X) else X[:, chosen]
    deviations = columns.std(axis=0)
    eta = (columns - columns.mean(axis=0)) @ (
        random.standard_normal(count) / np.where(deviations, deviations, 1)
    )
    return spread * eta / eta.std()


def _binary(eta, random):
    return random.binomial(1, special.expit(eta))


def _survival(eta, censoring, random):
    death = random.exponential(np.exp(-eta))
    return np.c_[np.minimum(death, censoring), death < censoring]


def _factors(n, p, count, share, random):
    """Unit-variance columns in which factors of falling strength explain about `share` of the variance."""
    loadings = random.standard_normal((count, p)) / np.arange(1, count + 1)[:, None] ** 0.5
    loadings *= np.sqrt(share) / np.linalg.norm(loadings, axis=0)
    return random.standard_normal((n, count)) @ loadings + np.sqrt(1 - share) * random.standard_normal((n, p))


def linked_alleles(n, p, random):
    """Counts of 0, 1 or 2 as int8: two haplotypes, each a thresholded AR(1) along the chromosome."""
    thresholds, counts = special.ndtri(random.uniform(0.05, 0.5, p)), np.zeros((n, p), np.int8)
    for start in range(0, n, 250):
        for _ in range(2):
            noise = random.standard_normal((len(counts[start : start + 250]), p), dtype=np.float32)
            counts[start : start + 250] += (
                signal.lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], noise) < thresholds
            )
    return counts


def genotypes(n, p, random):
    X = linked_alleles(n, p, random)
    return X, _signal(X, min(300, p), 1.0, random) + random.standard_normal(n)


def cases_and_controls(n, p, random):
    X = linked_alleles(n, p, random)
    return X, _binary(_signal(X, min(200, p), 1.8, random), random)


def methylation(n, p, random):
    X = special.expit(random.normal(0, 2, p) + random.uniform(0.2, 1, p) * _factors(n, p, 15, 0.5, random))
    return X, 50 + 12 * (_signal(X, min(350, p), 1.0, random) + 0.3 * random.standard_normal(n))


def ocean(n, p, random):
    """Years of a smooth field, twice as wide as it is high, and a response to two patches of it."""
    height = max(2, round(np.sqrt(p / 2)))
    noise = random.standard_normal((n, height, -(-p // height)))
    field = ndimage.gaussian_filter(noise, (0, height / 14, height / 8), mode="wrap")
    X = (field / field.std() + 0.15 * random.standard_normal(field.shape)).reshape(n, -1)[:, :p]
    return 0.6 * X + random.uniform(2, 28, p), _signal(X, 2, 1.0, random) + random.standard_normal(n)


def _documents(n, p, random):
    """About 80 words each, from a few of 20 topics that bend Zipf's law."""
    topics = random.lognormal(0, 1, (20, p)) / np.arange(1, p + 1)
    lengths = 5 + random.lognormal(4, 0.7, n).astype(int)
    counts = random.multinomial(lengths, random.dirichlet(np.full(20, 0.15), n))
    rows = [np.repeat(np.arange(n), own) for own in counts.T]
    words = [
        random.choice(p, len(own), p=topic / topic.sum()) for own, topic in zip(rows, topics, strict=True)
    ]
    cells = np.concatenate(rows), np.concatenate(words)
    return sparse.csc_matrix((np.ones(len(cells[0])), cells), shape=(n, p))


def words(n, p, random):
    X = _documents(n, p, random)
    return X, _binary(_signal(X, min(300, p // 4), 3.0, random, among=p // 4), random)


def topics(n, p, random):
    X = _documents(n, p, random)
    eta = np.column_stack([_signal(X, min(80, p // 4), 2.0, random, among=p // 4) for _ in range(6)])
    return X, np.argmax(eta + random.gumbel(size=eta.shape), axis=1)


def policy_table(n, p, random):
    """The codes of seven skewed categories with `p - 6` levels in all, six numbers, and counts of claims."""
    sizes = [2, 5, 8, 20, 40, 100] if p > 200 else [2] * 6
    codes, eta = [], 0
    for size in [*sizes, p - 6 - sum(sizes)]:
        shares = 1 / np.arange(1, size + 1)
        codes.append(random.choice(size, n, p=shares / shares.sum()))
        eta = eta + random.normal(0, 0.2, size)[codes[-1]]
    numbers = np.column_stack(
        [
            random.gamma(9, 5, n),
            random.gamma(2, 3, n),
            random.lognormal(9.5, 0.6, n),
            random.lognormal(6, 1.5, n),
            random.integers(50, 150, n),
            random.normal(110, 30, n),
        ]
    )
    eta = eta - eta.mean() + _signal(numbers, 4, 0.3, random).clip(-2, 2)
    return np.column_stack(codes), numbers, random.poisson(0.08 * np.exp(eta))


def policies(n, p, random):
    codes, numbers, claims = policy_table(n, p, random)
    indicators = [sparse.csc_matrix((np.ones(n), (np.arange(n), own))) for own in codes.T]
    return sparse.hstack([*indicators, sparse.csc_matrix(numbers)], "csc"), claims


def cell_types(n, p, random):
    """Ten types of uneven frequency, whose profiles overlap."""
    y = random.choice(10, n, p=np.arange(14, 4, -1) / 95)
    profiles = 0.5 * _factors(10, p, 3, 0.7, random) * (random.random((10, p)) < 0.3)
    return np.logaddexp(0, 1 + profiles[y] + _factors(n, p, 12, 0.5, random)), y


def expression(n, p, random):
    X = random.normal(8, 2, p) + random.lognormal(-0.5, 0.5, p) * _factors(n, p, 25, 0.45, random)
    return X, _survival(_signal(X, min(30, p), 1.0, random), random.exponential(1.2, n), random)


def registry(n, p, random):
    X = (_factors(n, p, 4, 0.3, random) < special.ndtri(random.beta(0.7, 4, p).clip(0.01, 0.6))).astype(float)
    y = _survival(_signal(X, p // 2, 0.7, random), random.uniform(0.05, 0.6, n), random)
    return X, np.c_[np.ceil(6000 * y[:, 0]), y[:, 1]]


def fraud(n, p, random):
    X = _factors(n, p, 6, 0.5, random) / np.sqrt(random.chisquare(4, (n, p)) / 4)
    X[:, ::4] = np.exp(X[:, ::4].clip(-6, 6))
    return X, _binary(_signal(X, p // 4, 1.6, random) - (6 if n > 10_000 else 2), random)


def clinical(n, p, random):
    X = _factors(n, p, 3, 0.3, random)
    X[:, ::3] = X[:, ::3] > 0.5
    X[:, 1::3] = np.exp(0.5 * X[:, 1::3]) * 40
    return X, _binary(_signal(X, 6, 1.2, random) - 0.8, random)


def biomarkers(n, p, random):
    X, y = _factors(n, p, 8, 0.4, random), np.arange(n) % 5 < 2
    X[y, : p // 100 + 2] += random.normal(0, 0.6, p // 100 + 2)
    return np.exp(0.4 * X + random.normal(2, 1, p)), y


def embeddings(n, p, random):
    """Unit vectors whose spectrum falls as a power, with an effect in every direction."""
    X = (
        random.standard_normal((n, p))
        / np.arange(1, p + 1) ** 0.5
        @ np.linalg.qr(random.normal(size=(p, p)))[0]
    )
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    return X, _binary(_signal(X, p, 3.0, random), random)
