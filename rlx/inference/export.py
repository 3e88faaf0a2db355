"""Writes a policy as ONNX that takes the environment's own observations, and checks it against the original."""

import copy
import logging
import warnings
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn

from rlx.algorithms.base import ActsForAgents
from rlx.core.errors import UsageError, describe
from rlx.core.imports import import_extra
from rlx.core.streams import Streams
from rlx.core.types import Array
from rlx.envs.collector import Collector
from rlx.envs.datasets import Episode
from rlx.envs.observations import ObservationFormat, Part
from rlx.envs.rewards import RewardRule
from rlx.envs.task import Task
from rlx.envs.team import TeamTask
from rlx.inference.play import play_episodes
from rlx.inference.policy import Policy
from rlx.run.storage.archive import replacing

CHECKED_OBSERVATIONS = 210
_BATCH_SIZES = (1, 7)
_TOLERANCE = 1e-4  # Of the largest score.


class Subject(NamedTuple):
    """An actor, with observations from play and the actions that the live policy takes on them."""

    task: Task
    module: nn.Module
    packed: Array
    action_mask: Array | None
    actions: Array
    state: Array | None  # Before each observation, for a policy with memory.


class _Standalone(nn.Module):
    """In: the observation's leaves, any mask and any state. Out: the action's leaves, the scores and any state."""

    def __init__(self, subject: Subject) -> None:
        super().__init__()
        self.actor = copy.deepcopy(subject.module).to(memory_format=torch.contiguous_format)
        for parameter in self.actor.parameters():
            parameter.data = parameter.data.contiguous()
        task, observations = subject.task, subject.task.observations
        self._parts = len(observations.parts)
        self._is_image = observations.is_image
        self._dtype = getattr(torch, observations.dtype.name)
        self._mask_parts, self._form = task.mask_parts, task.action_format
        self._has_state = subject.state is not None
        self._first = torch.from_numpy(self._form.first)
        self._combinations = torch.tensor(self._form.combinations) if task.numbers_combinations else None

    def forward(self, inputs: list[Tensor]) -> tuple[Tensor, ...]:
        inputs, states = (inputs[:-1], inputs[-1:]) if self._has_state else (inputs, [])
        parts = [part.to(self._dtype) for part in inputs[: self._parts]]
        packed = parts[0] if self._is_image else _end_to_end(parts)
        masks = [inputs[number] for number in self._mask_parts] or inputs[self._parts :]
        mask = _end_to_end([part != 0 for part in masks]) if masks else None
        if mask is not None and self._mask_parts:  # An agent that waits for its turn may have no legal action.
            mask = mask | ~mask.any(dim=1, keepdim=True)
        if mask is not None and self._combinations is not None:
            mask = mask[:, self._combinations + torch.from_numpy(self._form.offsets)].all(dim=-1)
        action, scores, *others = self.actor(packed, mask, *states)
        if mask is not None:  # Whoever draws from the scores must draw no illegal action.
            choices, rest = scores[:, : mask.shape[1]], scores[:, mask.shape[1] :]
            scores = torch.cat([torch.where(mask, choices, -torch.inf), rest], dim=1)
        rows = action.unsqueeze(-1).flatten(1) if self._combinations is None else self._combinations[action]
        leaves = [
            (rows[:, columns].to(getattr(torch, output_type(part))) + self._first[columns]).reshape(-1, *part.shape)
            for part, columns in zip(self._form.parts, self._form.columns, strict=True)
        ]
        return *leaves, scores, *others


def _end_to_end(parts: list[Tensor]) -> Tensor:
    return torch.cat([part.unsqueeze(-1).flatten(1) for part in parts], dim=1)


def output_type(part: Part) -> str:
    return "float32" if np.dtype(part.space.dtype).kind == "f" else "int64"


def subjects_of(policy: Policy) -> dict[str, Subject]:
    """By the agent's name, which is empty where there is only one."""
    import_extra("onnxscript", "rlx export", "onnx")
    algorithm = policy.parts.algorithm
    with policy.in_use():
        if isinstance(algorithm, ActsForAgents):
            return dict(_agents_in_play(policy, algorithm))
        packed, action_mask, first = _observations_from_play(policy)
        if not algorithm.state_size:
            actions, states = algorithm.act(packed, action_mask)[0], None
        else:
            actions, states = _followed_step_by_step(algorithm, packed, action_mask, first)
        return {"": Subject(policy.task, policy.module, packed, action_mask, actions, states)}


def _followed_step_by_step(
    algorithm: Any, packed: Array, action_mask: Array | None, first: Array
) -> tuple[Array, Array]:
    """The action at each step, and the state before it."""
    actions, states = [], np.zeros((len(packed) + 1, algorithm.state_size), np.float32)
    for step, is_first in enumerate(first):
        states[step : step + 2] = 0 if is_first else states[step]
        mask = None if action_mask is None else action_mask[step, None]
        actions.append(algorithm.act(packed[step, None], mask, state=states[step + 1, None])[0])
    return np.concatenate(actions), states[:-1]


def export_onnx(subject: Subject, path: Path) -> dict[str, Array]:
    """Nothing is written unless the check passes. Returns one example of each input, by name."""
    runtime = import_extra("onnxruntime", "rlx export", "onnx")
    task, module, packed, action_mask, actions, state = subject
    given_mask = None if action_mask is None or task.mask_parts else task.env_masks(action_mask)
    inputs = _raw_inputs(task.observations, packed, given_mask) | ({} if state is None else {"state": state})
    model = _convert(subject, inputs)
    with torch.no_grad():
        _, *expected = module(torch.from_numpy(packed), None, *([] if state is None else [torch.from_numpy(state)]))

    try:
        session = runtime.InferenceSession(model, providers=["CPUExecutionProvider"])
    except Exception as error:  # Its errors share no class of their own.
        raise UsageError(f"ONNX Runtime cannot run this network, so it was not written: {describe(error)}") from error
    for size in _BATCH_SIZES:
        batches = ({name: array[i : i + size] for name, array in inputs.items()} for i in range(0, len(packed), size))
        found = [np.concatenate(part) for part in zip(*(session.run(None, batch) for batch in batches), strict=True)]
        leaves = len(task.action_format.parts)
        numbers, true_numbers = np.hstack(found[leaves:]), torch.hstack(expected).numpy()
        if action_mask is not None:
            np.copyto(numbers[:, : task.mask_size], true_numbers[:, : task.mask_size], where=~action_mask)
        _check(task, found[:leaves], numbers, actions, true_numbers)
    with replacing(path) as file:
        file.write(model)
    return {name: array[:1] for name, array in inputs.items()}


def _observations_from_play(policy: Policy) -> tuple[Array, Array | None, Array]:
    """With their masks, and which of them open an episode."""
    episodes: list[Episode] = []
    for episode in play_episodes(policy, 0.3, min(policy.parts.evaluator.limit, CHECKED_OBSERVATIONS)):
        episodes.append(episode)
        if sum(len(played.actions) for played in episodes) >= CHECKED_OBSERVATIONS:
            break
    observations = np.concatenate([episode.observations[:-1] for episode in episodes])[:CHECKED_OBSERVATIONS]
    masks = [episode.action_mask[:-1] for episode in episodes if episode.action_mask is not None]
    first = np.concatenate([np.arange(len(episode.actions)) == 0 for episode in episodes])[:CHECKED_OBSERVATIONS]
    return observations, np.concatenate(masks)[:CHECKED_OBSERVATIONS] if masks else None, first


def _agents_in_play(policy: Policy, algorithm: ActsForAgents) -> Iterator[tuple[str, Subject]]:
    streams, seen = Streams([policy.seed], "recording"), []
    state = np.zeros((policy.task.num_envs, algorithm.state_size), np.float32)
    with closing(collector := Collector(policy.task, [policy.seed], RewardRule(), algorithm.gamma, threads=1)):
        collector.open()
        for _ in range(-(-CHECKED_OBSERVATIONS // policy.task.num_envs)):
            state[collector.first] = 0
            seen.append((collector.observation, collector.action_mask, state.copy()))
            collector.step(algorithm.act(*seen[-1][:2], streams, state if state.size else None)[0])
    columns: Any = (
        None if own[0] is None else np.concatenate(own)[:CHECKED_OBSERVATIONS] for own in zip(*seen, strict=True)
    )
    rows, action_mask, states = columns
    joint, _ = algorithm.act(rows, action_mask, None, states.copy() if states.size else None)
    for number, agent in enumerate(cast(TeamTask, policy.task).layout.agents):
        (view, module), done = algorithm.agent(number, 0), joint[:, agent.done]
        own = action_mask[:, agent.choices] if action_mask is not None and view.has_action_masks else None
        actions = done if view.is_continuous else done[:, 0].astype(np.int64)
        own_states = states[:, algorithm.state_columns(number)] if states.size else None
        yield agent.name, Subject(view, module.eval(), view.of(rows), own, actions, own_states)


def _raw_inputs(observations: ObservationFormat, packed: Array, action_mask: Array | None) -> dict[str, Array]:
    raw = [observations.unpack(row) for row in packed]
    inputs = {part.name: np.array([part.of(row) for row in raw], part.space.dtype) for part in observations.parts}
    return inputs if action_mask is None else inputs | {"action_mask": action_mask.astype(np.int8)}


def _convert(subject: Subject, inputs: dict[str, Array]) -> bytes:
    examples = [torch.tensor(array[:3]) for array in inputs.values()]
    batch = torch.export.Dim("batch")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program: Any = torch.onnx.export(
                _Standalone(subject).eval(),
                (examples,),
                input_names=list(inputs),
                output_names=[
                    *(part.name for part in subject.task.action_format.parts),
                    "scores",
                    *["next_state"] * ("state" in inputs),
                ],
                dynamic_shapes=([{0: batch}] * len(examples),),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise UsageError(f"torch cannot express this network in ONNX: {cause}") from error
    return program.model_proto.SerializeToString()


def _check(task: Task, leaves: list[Array], scores: Array, true_actions: Array, true_scores: Array) -> None:
    """The action's `leaves` are set against what the environment would be given for `true_actions`.

    Any next state follows the scores in their rows.
    """
    allowed, form = _TOLERANCE * max(np.abs(true_scores).max(), 1), task.action_format
    rows, true_rows = form.rows(leaves), task.action_rows(true_actions)
    # Rounding may carry a number over the edge to the next whole one, and no further.
    slack = _TOLERANCE * max(np.abs(true_rows).max(), 1) * (np.arange(form.size) >= form.choices)
    low, high = (form.rows(form.leaves(true_rows + shift)) for shift in (-slack, slack))
    regret = np.maximum(low - rows, rows - high)
    # It may break a tie between two choices the other way, and nothing more.
    found, true = (
        task.own_actions(own)[:, None] if task.numbers_combinations else own[:, : form.choices] + form.offsets
        for own in (rows, true_rows)
    )
    regret[:, : form.choices] = np.abs(
        np.take_along_axis(true_scores, found.astype(int), 1) - np.take_along_axis(true_scores, true.astype(int), 1)
    )
    if not (difference := np.maximum(np.abs(scores - true_scores).max(), regret.max())) <= allowed:
        raise UsageError(
            f"The ONNX model differs from the policy by {difference:.3g}, so it was not written. "
            "Look in the network for randomness, or for Python that depends on tensors' values."
        )
