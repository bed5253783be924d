import numpy as np
import pytest

import psistar as ps
from psistar.deep.supervised.gaussian_process import GaussianProcess, Kernel, evidence_gradient

RNG = np.random.default_rng(0)
X, Y, LOGS = RNG.normal(size=(12, 3)), RNG.normal(size=(12, 2)), RNG.normal(-0.5, 0.3, 6)


def covariance(logs):
    kernel = Kernel.from_logs(logs)
    return kernel(X, X) + kernel.jitter(len(X))


def test_the_gradient_is_that_of_the_evidence():
    def cost(logs):
        k = covariance(logs)
        return (Y * np.linalg.solve(k, Y)).sum() + Y.shape[1] * np.linalg.slogdet(k)[1]

    slopes = [(cost(LOGS + step) - cost(LOGS - step)) / 2e-5 for step in 1e-5 * np.eye(len(LOGS))]
    np.testing.assert_allclose(evidence_gradient(Kernel.from_logs(LOGS), X, Y)[0], slopes, rtol=1e-4)


def test_a_residual_is_the_error_when_its_row_is_left_out():
    k = covariance(LOGS)
    guess = k[0, 1:] @ np.linalg.solve(k[1:, 1:], Y[1:])
    np.testing.assert_allclose(evidence_gradient(Kernel.from_logs(LOGS), X, Y)[1][0], Y[0] - guess)


def saturating(states):
    """It reads two columns, and sits on a bound for about half of the states."""
    return np.clip(np.sin(states[:, :1]) + states[:, 1:2], -1, 1)


@pytest.fixture(scope="module")
def seen_and_unseen():
    return np.split(np.random.default_rng(1).standard_normal((600, 12), np.float32), [80])


def test_it_finds_the_columns_that_matter(seen_and_unseen):
    seen, unseen = seen_and_unseen
    teacher = GaussianProcess.fit(seen, saturating(seen))
    assert teacher.kernel.relevance[:2].min() > 5 * teacher.kernel.relevance[2:].max()
    assert np.abs(teacher(unseen) - saturating(unseen)).mean() < 0.03


def test_a_clone_of_few_pairs_is_much_better_with_it(seen_and_unseen):
    seen, unseen = seen_and_unseen

    def error(teacher):
        method = ps.BC(hidden=(32, 32), updates=1500, teacher=teacher)
        policy = ps.imitate(ps.Demos(seen, saturating(seen)), method=method).policy
        return ((policy(unseen) - saturating(unseen)) ** 2).mean()

    assert error(True) < error(False) / 2


def test_it_copes_with_one_pair_and_with_an_expert_that_never_varies():
    for rows in (1, 30):
        states, actions = np.zeros((rows, 2), np.float32), np.full((rows, 1), 0.5, np.float32)
        np.testing.assert_allclose(GaussianProcess.fit(states, actions)(states + 1), actions, atol=1e-6)
