"""A score part made from a user's own item response function."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.replace import vectorize_graph

from ...backend.aliases import Graph
from ...backend.log_probabilities import stabilised
from ...backend.numpy_program import Program
from ...data.names import listing
from ...priors import Prior, PriorTable
from ..variables import POSITIVE, relative
from .coordinates import SLOPE_KNEE, per_intercept
from .part import Graphs
from .response_functions import ResponseFunction
from .scores import ScorePart

# The likelihood holds a user's parameters behind this, so that none is taken for one of ours.
PREFIX = "response_"
_ABILITIES = np.linspace(-4, 4, 9)


@dataclass(frozen=True, eq=False, repr=False)
class Response:
    """A user's function, traced once. That of a loaded fit has no graph, and says so when it is called.

    Attributes
    ----------
    signature
        The log probabilities at fixed points, by which a fit knows its function in any later release.
    """

    name: str
    parameters: Sequence[str]
    signature: Sequence[float]
    inputs: list[pt.TensorVariable] = field(default_factory=list)
    outputs: list[pt.TensorVariable] = field(default_factory=list)

    @classmethod
    def traced(cls, function: Callable[..., Any]) -> "Response":
        if not callable(function):
            raise TypeError(f"response must be a function of ability and item parameters, not {function!r}.")
        arguments = inspect.signature(function).parameters.values()
        names = [argument.name for argument in arguments if argument.default is argument.empty]
        if len(names) < 2:
            raise ValueError("response must take ability, and then at least one item parameter by name.")
        inputs = [pt.dscalar(name) for name in names]
        result = function(inputs[0], **dict(zip(names[1:], inputs[1:], strict=True)))
        if isinstance(result, pt.TensorVariable) and result.type.shape[:1] not in ((), (None,)):
            result = list(result)
        outputs = [pt.as_tensor(score) for score in result] if isinstance(result, list | tuple) else []
        if len(outputs) < 2 or any(output.ndim for output in outputs):
            raise ValueError(
                "response must return a list with the log probability of each score, from the lowest, "
                "computed elementwise with pytensor.tensor."
            )
        outputs = stabilised([output.astype("float64") for output in outputs])
        draft = cls(getattr(function, "__name__", "response"), tuple(names[1:]), (), inputs, outputs)
        points = np.linspace(0.15, 0.45, len(names) - 1)[:, None] * [[1.0, 2.0]]
        signature = np.nan_to_num(draft.evaluate(points), posinf=0, neginf=0).ravel().tolist()
        return cls(draft.name, draft.parameters, signature, inputs, outputs)

    def __call__(self, *arguments: Graph) -> list[pt.TensorVariable]:
        if not self.outputs:
            raise ValueError(
                f"This needs the item response function {self.name!r}, and a loaded fit holds no code. "
                "Build the model again with item_model, and pass it as model=."
            )
        replacements = dict(zip(self.inputs, pt.broadcast_arrays(*arguments), strict=True))
        # A score whose probability is a constant still needs the shape of the others.
        return pt.broadcast_arrays(
            *vectorize_graph(self.outputs, replacements), replacements[self.inputs[0]]
        )[:-1]

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(('ability', *self.parameters))})"

    def evaluate(self, values: np.ndarray) -> np.ndarray:
        """Log probabilities by score, row and ability, for `values` by parameter and row."""
        arguments = [pt.as_tensor(array) for array in (_ABILITIES[None], *values[:, :, None])]
        return np.stack(Program(self(*arguments))({}))

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, "parameters": self.parameters, "signature": self.signature}

    def matches(self, other: "Response") -> bool:
        same = (tuple(self.parameters), len(self.signature)) == (
            tuple(other.parameters),
            len(other.signature),
        )
        return same and np.allclose(self.signature, other.signature)


@dataclass(frozen=True, eq=False)
class UserFunction(ScorePart):
    """Items that follow one `Response`, each with a value of its own for every parameter."""

    response: Response

    @property
    def functions(self) -> tuple[ResponseFunction, ...]:
        names = tuple(PREFIX + name for name in self.response.parameters)
        return (ResponseFunction(self.response, names),) * len(self.items.labels)

    @property
    def models(self) -> tuple[str, ...]:
        return ("item_model",) * len(self.items.labels)

    @property
    def equations(self) -> tuple[str, ...]:
        return (f"log P(Y = k) = {self.response.name}(ability, {', '.join(self.response.parameters)})[k]",)

    def defaults(self) -> dict[str, Any]:
        return dict.fromkeys(self.response.parameters)

    def variables(self, priors: PriorTable, observed: Mapping[str, Any]) -> Graphs:
        if lacking := [name for name in self.response.parameters if name not in priors]:
            raise ValueError(f"priors= needs a prior, or a number, for {listing(lacking)}.")
        # A discrimination and a difficulty are sampled as in the GPCM, which suits them in most functions.
        made, slope = {}, priors.get("discrimination")
        if isinstance(slope, Prior) and slope.support == POSITIVE:
            made["discrimination"] = self.items.parameter(priors, "discrimination", knee=SLOPE_KNEE)
            if "difficulty" in priors:
                scale = per_intercept(made["discrimination"])
                made["difficulty"] = relative(priors, "difficulty", "item", 0.0, scale)
        parameters = {
            PREFIX + name: made[name] if name in made else self.items.parameter(priors, name)
            for name in self.response.parameters
        }
        self._check(parameters)
        return parameters

    def _check(self, parameters: Graphs) -> None:
        """Stop unless, at draws from the priors, the function gives probabilities for the items' scores."""
        program, rng = Program(list(parameters.values())), np.random.default_rng(0)
        values = np.concatenate([program({}, rng) for _ in range(-(-200 // len(self.items.labels)))], axis=1)
        with np.errstate(over="ignore"):
            p = np.exp(self.response.evaluate(values))
        if (others := self.items.n_categories != len(p)).any():
            items = listing(np.array(self.items.labels)[others].tolist())
            raise ValueError(
                f"response returns {len(p)} log probabilities, but the number of categories is another for "
                f"{items}. Return one for each score, or declare the scores with categories=."
            )
        if (wrong := ~(np.abs(p.sum(0) - 1) < 1e-6)).any():
            row, point = np.argwhere(wrong)[0]
            named = zip(self.response.parameters, values[:, row], strict=True)
            place = ", ".join(f"{name} = {value:.3g}" for name, value in named)
            raise ValueError(
                f"The probabilities of response sum to {p.sum(0)[row, point]:.6g}, not to 1, at ability = "
                f"{_ABILITIES[point]:g}, {place}. It must return the log probability of every score, for "
                "all values that the priors allow."
            )
