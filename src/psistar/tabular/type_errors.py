"""The errors of all types' weights and of their shares together, since nobody's type is known.

By Louis's identity, the information is that with known types, less the posterior variance of the scores.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg

from psistar.tabular.fit import Fit
from psistar.tabular.identification import Identification, masked
from psistar.tabular.panel import Panel
from psistar.tabular.standard_errors import Evidence, sandwich


def with_joint_errors(
    panel: Panel, fits: tuple[Fit, ...], membership: np.ndarray
) -> tuple[tuple[Fit, ...], np.ndarray]:
    """The fits, and the shares' standard errors. The parameters are the weights, then the shares' logits."""
    agents, choices, shares = [fit.agent for fit in fits], panel.choices, membership.mean(axis=0)
    (subjects, types), features = membership.shape, agents[0].features
    blocks = [slice(m * features.count, (m + 1) * features.count) for m in range(types)]
    logits, by_row = slice(types * features.count, None), membership[panel.groupings[0].of_rows]
    weighted = [Evidence(panel, agent, choices.repeats * by_row[:, m]) for m, agent in enumerate(agents)]
    penalties = np.append(np.full(logits.start, fits[0].penalty), np.zeros(types - 1))
    of_logits = (np.diag(shares) - np.outer(shares, shares))[:, 1:]
    known = linalg.block_diag(*(each.information for each in weighted), subjects * of_logits[1:])
    known += np.diag(penalties)
    information, scores = known.copy(), np.zeros((subjects, len(known)))
    for m, agent in enumerate(agents):
        if_of_type = np.zeros_like(scores)
        if_of_type[:, blocks[m]] = Evidence(panel, agent, choices.repeats).by_subject
        if_of_type[:, logits] = (np.eye(types)[m] - shares)[1:]
        scores += membership[:, [m]] * if_of_type
        information -= (membership[:, m] * if_of_type.T) @ if_of_type
    information = (information + scores.T @ scores) / choices.total

    magnitudes = np.append(np.tile(features.magnitudes, types), np.ones(types - 1))
    inverse, loose = Identification(known / choices.total, information, magnitudes).inverse(information)
    inverse /= choices.total
    leverages = [each.leverage(inverse[own, own]) for each, own in zip(weighted, blocks, strict=True)]
    leverage = np.hstack([*leverages, np.ones((subjects, types - 1))])
    moves = [each.by_outcome for each in weighted if each.by_outcome is not None]
    by_outcome = np.hstack([*moves, np.zeros((len(moves[0]), types - 1))]) if moves else None
    errors = sandwich(panel, inverse, by_outcome, (scores, leverage), penalties)

    def with_errors(fit: Fit, own: slice) -> Fit:
        unknown = loose[own] | (True if fit.stderr is None else np.isinf(fit.stderr))
        blurred = unknown.any() and not fit.notes
        return replace(
            fit,
            covariance=masked(errors.covariance[own, own], unknown),
            model_covariance=masked(inverse[own, own], unknown),
            score_covariance=None,
            degrees_of_freedom=errors.degrees_of_freedom[own],
            errors=f"{errors.statement} They allow for the types being unknown.",
            notes=("This type cannot be told from another. Use fewer types.",) if blurred else fit.notes,
        )

    spread = np.sqrt(np.diag(of_logits @ errors.covariance[logits, logits] @ of_logits.T))
    spread += np.inf if loose[logits].any() else 0
    return tuple(map(with_errors, fits, blocks, strict=True)), spread
