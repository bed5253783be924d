"""Standard errors, held-out choices, the discount, types, phases and counterfactuals."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from panels import NAMES, TRUTH, machine, panel
from scipy import special

from psistar import tabular
from psistar.demos import Demos
from psistar.errors import InputError
from psistar.tabular.em import in_order

MDP, FEATURES = machine()
OTHER = np.array([2.0, 2.5])


def fitted(choices, mdp=MDP, **settings):
    return tabular.max_causal_entropy(mdp, FEATURES, choices, names=NAMES, **settings)


def differing(subjects, seed=0, mdp=MDP, length=80):
    rng = np.random.default_rng(seed)
    weights = np.column_stack([np.ones(subjects), rng.choice([2.0, 4.0, 6.0], subjects)])
    return panel(mdp, FEATURES, weights, rng.integers(length // 4, length + 1, subjects), rng)


@pytest.mark.parametrize("horizon", [None, 40])
@pytest.mark.parametrize("counted", [False, True])
def test_clustered_errors_are_those_of_leaving_out_each_subject(counted, horizon):
    mdp = machine(horizon=horizon)[0]
    choices = differing(40, mdp=mdp, length=40)
    # With few next states, the noise of the transitions is much of the error.
    choices = replace(choices, successors=np.where(np.arange(len(choices)) % 4, -1, choices.successors))

    def fit(own):
        return fitted(own, tabular.estimate(own, 0.95, horizon=horizon, untried="stay") if counted else mdp)

    left_out = np.array([fit(choices.weighted(choices.subjects != g)).weights for g in range(40)])
    whole = fit(choices)
    assert_allclose(whole.stderr, np.sqrt(39 * left_out.var(axis=0)), rtol=0.06)
    assert whole.stderr[1] > 1.2 * whole.model_stderr[1]
    assert "clustered by subject (40)" in whole.summary()
    assert ("noise of counted transitions" in whole.summary()) == counted


@pytest.mark.parametrize("horizon", [None, 6])
def test_the_noise_of_transitions_is_that_of_counting_them_again(horizon):
    mdp, rng = machine(horizon=horizon)[0], np.random.default_rng(0)
    choices = replace(panel(mdp, FEATURES, TRUTH, [6] * 20_000, rng), subjects=None)
    pairs = np.repeat(np.arange(10), 300)

    def fit():
        successors = (rng.random((len(pairs), 1)) > mdp.transitions.toarray()[pairs].cumsum(axis=1)).sum(
            axis=1
        )
        moves = Demos(*np.divmod(pairs, 2), successors.clip(max=4))
        return fitted(choices, tabular.estimate(moves, 0.95, horizon=horizon))

    fits = [fit() for _ in range(60)]
    added = np.mean([each.stderr**2 - each.model_stderr**2 for each in fits], axis=0)
    assert_allclose(np.sqrt(added), np.std([each.weights for each in fits], axis=0), rtol=0.25)


def test_too_few_subjects_are_said_and_not_clustered():
    fit = fitted(differing(3))
    assert "too few subjects (3)" in fit.summary()
    assert_allclose(fit.stderr, fit.model_stderr)
    few = fitted(differing(6))
    assert "themselves rough" in few.summary()
    assert (np.diff(few.intervals).ravel() > 2 * 2.5 * few.stderr).all()


def test_counts_stand_for_rows():
    choices = differing(10)
    rows, counts = np.unique(
        np.c_[choices.subjects, choices.states, choices.actions], axis=0, return_counts=True
    )
    long, short = fitted(choices), fitted(tabular.Choices(*rows.T[1:], subjects=rows[:, 0], counts=counts))
    assert_allclose([short.weights, short.stderr], [long.weights, long.stderr])
    assert short.log_likelihood == pytest.approx(long.log_likelihood)


def test_a_penalty_is_a_normal_prior():
    mdp = tabular.MDP(np.ones((1, 2, 1)), 0, 0.5)
    fit = tabular.max_causal_entropy(mdp, [[[0, 1], [1, 1]]], Demos([0] * 10, [1] * 10), penalty=2)
    chance = special.expit(fit.weights[0])
    assert 10 * (1 - chance) == pytest.approx(2 * fit.weights[0])
    assert fit.log_likelihood == pytest.approx(10 * np.log(chance))
    assert_allclose(fit.stderr, [(10 * chance * (1 - chance) + 2) ** -0.5, 2**-0.5])


def test_held_out_likelihoods_are_those_of_refitting_by_hand():
    choices = differing(4)
    found = tabular.held_out(fitted(choices), choices)
    assert (found.by, found.folds) == ("subject", 4)
    logs = []
    for name, mdp in {"this one": MDP, "myopic logit": MDP.replace(discount=0)}.items():
        policies = np.array([fitted(choices.weighted(choices.subjects != g), mdp).policy for g in range(4)])
        logs.append(np.log(policies[choices.subjects, choices.states, choices.actions]))
        assert found.log_likelihoods[name] == pytest.approx(logs[-1].mean())
    gaps = logs[1] - logs[0]
    by_subject = np.bincount(choices.subjects, gaps - gaps.mean())
    assert found.stderr["myopic logit"] == pytest.approx(2 * by_subject.std(ddof=1) / len(gaps), rel=1e-3)


def left_out_in_turn(choices, refit):
    """The held-out log-likelihood per choice, from each subject's under `refit(the others, its rows)`."""
    rows = (choices.subjects == subject for subject in np.unique(choices.subjects))
    fields = choices.states, choices.actions, choices.successors, choices.steps, choices.subjects
    return sum(refit(tabular.Choices(*(each[~own] for each in fields)), own) for own in rows) / len(choices)


def test_a_held_out_subject_has_no_say_in_the_discount():
    choices = differing(3, length=300)

    def refit(others, own):
        policy = tabular.estimate_discount(MDP, FEATURES, others).policy
        return np.log(policy[choices.states, choices.actions])[own].sum()

    found = tabular.held_out(tabular.estimate_discount(MDP, FEATURES, choices), choices)
    assert found.log_likelihoods["this one"] == pytest.approx(left_out_in_turn(choices, refit), abs=1e-5)


@pytest.mark.parametrize("method", [tabular.latent_types, tabular.reward_phases])
def test_a_held_out_subject_has_no_say_in_the_classes(method):
    typed, rng = method is tabular.latent_types, np.random.default_rng(0)
    weights, later = ([TRUTH, OTHER] * 3, None) if typed else (TRUTH, (60, OTHER))
    choices = panel(MDP, FEATURES, weights, [150] * 6, rng, later)

    def refit(others, own):
        found = method(MDP, FEATURES, others, starts=1)
        chances = np.array([fit.policy[choices.states[own], choices.actions[own]] for fit in found.fits])
        if typed:
            return special.logsumexp(np.log(chances).sum(axis=1), b=found.shares)
        return np.log((chances * found.membership.T).sum(axis=0)).sum()

    found = tabular.held_out(method(MDP, FEATURES, choices, starts=1), choices, folds=6)
    assert found.log_likelihoods["this one"] == pytest.approx(left_out_in_turn(choices, refit), abs=1e-4)


def test_cloning_gains_nothing_from_choices_that_it_has_not_seen():
    rng, mdp = np.random.default_rng(0), tabular.MDP(np.full((300, 2, 300), 1 / 300), 0, 0.5)
    choices = tabular.Choices(rng.integers(300, size=600), rng.integers(2, size=600))
    found = tabular.held_out(
        tabular.max_causal_entropy(mdp, np.tile([[0], [1]], (300, 1, 1)), choices), choices
    )
    assert found.log_likelihoods["this one"] == pytest.approx(-np.log(2), abs=0.01)
    assert found.log_likelihoods["cloning"] < -np.log(2) - 3 * found.stderr["cloning"]


@pytest.mark.parametrize("horizon", [None, 12])
def test_a_discount_is_recovered_where_a_reward_acts_only_through_the_future(horizon):
    features = np.dstack([FEATURES, np.repeat(np.eye(5)[2][:, None], 2, axis=1)])
    mdp = machine(0.7, horizon)[0]
    choices = panel(mdp, features, [1, 4, 4], [12] * 12_000, np.random.default_rng(0))
    fit = tabular.estimate_discount(mdp.replace(discount=0.1), features, choices)
    low, high = fit.profile.interval
    assert 0.4 < low < 0.7 < high < 0.9
    assert (abs(fit.weights - [1, 4, 4]) < 3 * fit.stderr).all()
    assert fit.log_likelihood >= fit.profile.log_likelihoods.max()
    # The weights move along the profile as their errors say.
    ends = [tabular.max_causal_entropy(mdp.replace(discount=end), features, choices) for end in (low, high)]
    known = tabular.max_causal_entropy(fit.mdp, features, choices).stderr
    along = abs(ends[0].weights - ends[1].weights) / (2 * 1.96)
    assert (along > known).any()
    assert_allclose(fit.stderr, np.hypot(known, along), rtol=0.15)


def test_subjects_who_differ_widen_the_discounts_interval():
    rng, features = np.random.default_rng(0), np.dstack([FEATURES, np.repeat(np.eye(5)[2][:, None], 2, 1)])
    few = panel(machine(0.7)[0], features, [1, 4, 4], [12] * 6000, rng)
    # Four copies of a subject's choices say no more than one.
    once, copied = (tabular.estimate_discount(MDP, features, few.weighted(times)) for times in (1, 4))
    assert_allclose(copied.profile.interval, once.profile.interval, atol=0.01)


def test_a_weight_for_each_state_leaves_the_discount_unknown():
    features = np.eye(5)[:, None] * [[0], [1]]
    fit = tabular.estimate_discount(MDP, features, differing(30))
    assert "The data cannot tell the discount" in fit.summary()
    assert np.ptp(fit.profile.log_likelihoods) < 1e-4
    assert np.isinf(fit.stderr).any()


def test_two_types_and_their_shares_are_recovered():
    rng = np.random.default_rng(0)
    rare = np.arange(200) < 60
    choices = panel(MDP, FEATURES, np.where(rare[:, None], OTHER, TRUTH), [50] * 200, rng)
    found = tabular.latent_types(MDP, FEATURES, choices, starts=3)
    assert found.converged
    assert (np.diff(found.history["log-likelihood"]) > -1e-7).all()
    assert (abs(found.weights - [TRUTH, OTHER]) < 3 * np.array([fit.stderr for fit in found.fits])).all()
    assert_allclose(found.shares, [0.7, 0.3], atol=0.02)
    assert_allclose(found.share_stderr, np.sqrt(0.7 * 0.3 / 200), rtol=0.1)
    assert np.mean(found.membership.argmax(axis=1) == rare) > 0.97
    held = tabular.held_out(found, choices)
    assert (
        held.log_likelihoods["this one"] > held.log_likelihoods["one reward"] + 3 * held.stderr["one reward"]
    )


def test_the_errors_of_types_are_those_of_the_mixtures_own_likelihood():
    rng = np.random.default_rng(0)
    choices = panel(MDP, FEATURES, np.where(rng.random((3000, 1)) < 0.4, OTHER, TRUTH), [8] * 3000, rng)
    found = tabular.latent_types(MDP, FEATURES, choices, starts=1)

    def likelihood(at):
        logs = [np.log(tabular.soft_plan(MDP, FEATURES @ own).policy) for own in at[:4].reshape(2, 2)]
        each = [np.bincount(choices.subjects, own[choices.states, choices.actions]) for own in logs]
        return special.logsumexp(each, b=[[at[4]], [1 - at[4]]], axis=0).sum()

    best, steps = np.append(found.weights, found.shares[0]), 1e-3 * np.eye(5)
    assert likelihood(best) == pytest.approx(found.log_likelihood, abs=1e-3)
    signs = list(itertools.product((1, -1), repeat=2))
    hessian = [
        [sum(i * j * likelihood(best + i * a + j * b) for i, j in signs) / 4e-6 for a in steps] for b in steps
    ]
    ours = np.concatenate([fit.model_stderr for fit in found.fits])
    assert_allclose(ours, np.sqrt(np.diag(np.linalg.inv(-np.array(hessian))))[:4], rtol=0.05)


@pytest.mark.parametrize("method", [tabular.latent_types, tabular.reward_phases])
def test_one_reward_is_not_taken_for_two(method):
    choices = panel(MDP, FEATURES, TRUTH, [40] * 60, np.random.default_rng(0))
    found = method(MDP, FEATURES, choices, starts=2, max_iterations=15)
    assert "The data do not support 2" in found.summary()
    assert ("NOT CONVERGED" in found.summary()) == (len(found.history["log-likelihood"]) == 15)


def test_a_reward_that_changes_midway_is_recovered():
    choices = panel(MDP, FEATURES, TRUTH, [60] * 100, np.random.default_rng(0), later=(37, OTHER))
    found = tabular.reward_phases(MDP, FEATURES, replace(choices, periods=1900 + choices.steps), starts=2)
    assert "Phase 2: from period 1937" in found.summary()
    assert (abs(found.weights - [TRUTH, OTHER]) < 3 * np.array([fit.stderr for fit in found.fits])).all()


def test_more_starts_find_a_short_phase_that_an_even_split_misses():
    choices = panel(MDP, FEATURES, TRUTH, [60] * 100, np.random.default_rng(0), later=(30, TRUTH * 1.3))
    brief = panel(MDP, FEATURES, OTHER, [3] * 100, np.random.default_rng(1))
    parts = ((each.states, each.actions, each.steps + shift) for each, shift in ((brief, 0), (choices, 3)))
    states, actions, periods = map(np.concatenate, zip(*parts, strict=True))
    choices = tabular.Choices(states, actions, periods=periods)
    one, many = (tabular.reward_phases(MDP, FEATURES, choices, starts=starts) for starts in (1, 8))
    assert many.log_likelihood > one.log_likelihood + 1
    assert many.beginnings[1, 0] == 3


def test_the_posterior_of_phases_sums_over_all_bounds():
    likelihoods = np.random.default_rng(0).normal(size=(6, 3))
    paths = [np.searchsorted(cuts, range(6), "right") for cuts in itertools.combinations(range(1, 6), 2)]
    odds = np.exp([likelihoods[range(6), path].sum() for path in paths])
    membership, total = in_order(likelihoods, None)
    assert_allclose(membership, np.average(np.eye(3)[paths], axis=0, weights=odds), atol=1e-12)
    assert total == pytest.approx(np.log(odds.mean()))


def test_a_counterfactual_is_the_plan_for_the_changed_problem():
    fit, faster = fitted(differing(30)), machine(wearing=0.9)[0]

    def replaced(mdp, weights):
        rho = tabular.occupancy(mdp, tabular.soft_plan(mdp, FEATURES @ weights).policy)
        return rho[:, 1].sum() / rho.sum()

    found = tabular.counterfactual(fit, factors={"Price": 2}, mdp=faster)
    assert found.shares[1] == pytest.approx(replaced(faster, fit.weights * [1, 2]))
    draws = np.random.default_rng(0).multivariate_normal(fit.weights, fit.covariance, 300)
    changes = [replaced(faster, each * [1, 2]) - replaced(MDP, each) for each in draws]
    assert found.stderr[1] == pytest.approx(np.std(changes), rel=0.15)
    assert tabular.counterfactual(fit, weights={"wear": 0}).shares[1] == pytest.approx(
        replaced(MDP, fit.weights * [0, 1])
    )


def corridor_walks():
    """Nobody walks into the wall between 2 and 3. Each side is walked to and fro."""
    states = np.array([0, 1, 2, 1, 2, 1, 0, 1, 2, 1] * 30)
    states = np.append(states, states + 3)
    successors = np.roll(states.reshape(2, -1), -1, axis=1).ravel()
    return tabular.Choices(states, successors > states, successors)


@pytest.mark.parametrize("method", [tabular.max_causal_entropy, tabular.lpal])
def test_an_answer_that_rests_on_untried_pairs_is_refused_until_they_are_chosen(method):
    choices, features = corridor_walks(), np.arange(6.0)[:, None]
    with pytest.raises(InputError, match=r"never tried \(4\).*--untried"):
        method(tabular.estimate(choices, 0.9), features, choices)
    mdps = {rule: tabular.estimate(choices, 0.9, untried=rule) for rule in ("pooled", "stay", "unavailable")}
    assert [mdp.dense_transitions[2, 1].tolist() for mdp in mdps.values()] == [
        *np.eye(6)[[3, 2]].tolist(),
        [0] * 6,
    ]
    assert not mdps["unavailable"].available[2, 1]
    assert all(method(mdp, features, choices).converged for mdp in mdps.values())


def test_a_counterfactual_that_leads_to_untried_pairs_is_refused():
    choices = panel(MDP, FEATURES, [1, 1], [50] * 40, np.random.default_rng(0))
    fit = fitted(choices, tabular.estimate(choices, 0.95, n_states=5))
    tabular.counterfactual(fit, factors={"price": 1.1})
    with pytest.raises(InputError, match=r"after the change.*--untried"):
        tabular.counterfactual(fit, factors={"price": 10})
    tabular.counterfactual(fit, factors={"price": 10}, mdp=MDP)


def test_a_discount_that_rests_on_untried_pairs_is_refused():
    features = np.dstack([FEATURES, np.repeat(np.eye(5)[2][:, None], 2, axis=1)])
    choices = panel(machine(0.7)[0], features, [1, 4, 4], [12] * 3000, np.random.default_rng(0))
    unseen = (choices.states == 4) & (choices.actions == 1)
    choices = replace(choices, successors=np.where(unseen, -1, choices.successors))
    with pytest.raises(InputError, match="the discount's interval goes from"):
        tabular.estimate_discount(tabular.estimate(choices, 0.7), features, choices)


def test_a_reset_that_the_record_bears_out_is_no_guess():
    states = np.tile(np.arange(1, 9), 10)
    for successors, doubtful in ((0 * states, 0), (states // 5, 1)):
        assert (
            tabular.estimate(tabular.Choices(states, 0 * states, successors), 0.9).tally.doubtful == doubtful
        )


def test_each_cause_of_a_weight_that_cannot_be_identified_is_named():
    rng = np.random.default_rng(0)
    features = np.dstack([np.repeat(np.eye(5)[:, None], 2, axis=1), FEATURES[..., 1], np.zeros((5, 2))])
    names = [*"abcde", "price", "nothing"]
    choices = panel(MDP, FEATURES, [0.2, 1], [200] * 10, rng)
    notes = tabular.max_causal_entropy(MDP, features, choices, names=names).notes
    assert "weight of nothing cannot be identified: no value would change" in notes[0]
    assert "weights of a, b, c, d, e cannot be identified" in notes[1]
    assert "Drop 1 of these" in notes[1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tabular.Choices([0, 1], [0, 1], subjects=[1]), "2 states but 1 subjects"),
        (lambda: tabular.Choices([0], [0], counts=[-1]), "cannot be negative"),
        (lambda: fitted(tabular.Choices([7], [0])), "state at index 0 is 7"),
        (lambda: fitted(differing(5), penalty=-1), "at least 0"),
        (lambda: fitted(MDP.uniform_policy(), penalty=1), "recorded choices"),
        (lambda: tabular.latent_types(MDP, FEATURES, Demos([0, 1], [0, 1])), "needs the subject"),
        (lambda: tabular.latent_types(MDP, FEATURES, differing(3)), "at least 5 subjects"),
        (lambda: tabular.reward_phases(MDP, FEATURES, Demos([0, 1], [0, 1])), "needs the period"),
        (lambda: tabular.reward_phases(MDP, FEATURES, differing(3), 99), "from 2 to 20"),
        (lambda: tabular.held_out(tabular.clone(MDP, differing(5)), differing(5)), "no likelihood"),
        (lambda: tabular.counterfactual(fitted(differing(5)), weights={"fuel": 1}), "no feature 'fuel'"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(InputError, match=message):
        call()
