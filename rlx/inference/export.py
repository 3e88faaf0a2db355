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
from rlx.envs.observations import ObservationFormat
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


class _Standalone(nn.Module):
    """One input for each leaf of the observation, then the mask. The action out is the environment's own."""

    def __init__(self, subject: Subject) -> None:
        super().__init__()
        self.actor = copy.deepcopy(subject.module).to(memory_format=torch.contiguous_format)
        for parameter in self.actor.parameters():
            parameter.data = parameter.data.contiguous()
        observations = subject.task.observations
        self._parts = len(observations.parts)
        self._is_image = observations.is_image
        self._dtype = getattr(torch, observations.dtype.name)
        self._first_action = subject.task.first_action
        self._action_shape = subject.task.action_space.shape or ()
        self._is_whole = np.dtype(subject.task.action_space.dtype).kind != "f"
        self._mask_part = _mask_part(subject.task)

    def forward(self, inputs: list[Tensor]) -> tuple[Tensor, Tensor]:
        parts = [part.to(self._dtype) for part in inputs[: self._parts]]
        packed = parts[0] if self._is_image else torch.cat([part.unsqueeze(-1).flatten(1) for part in parts], dim=1)
        masks = inputs[self._parts :] if self._mask_part is None else [inputs[self._mask_part].flatten(1)]
        action, scores = self.actor(packed, *(mask != 0 for mask in masks))
        action = action.long() if self._is_whole else action
        return (action + self._first_action).reshape(-1, *self._action_shape), scores


def _mask_part(task: Task) -> int | None:
    """Which part of the observation is the action mask, if one is."""
    return task.mask_in({part.path[0]: number for number, part in enumerate(task.observations.parts) if part.path})


def subjects_of(policy: Policy) -> dict[str, Subject]:
    """By the agent's name, which is empty where there is only one."""
    import_extra("onnxscript", "rlx export", "onnx")
    algorithm = policy.parts.algorithm
    with policy.in_use():
        if isinstance(algorithm, ActsForAgents):
            return dict(_agents_in_play(policy, algorithm))
        packed, action_mask = _observations_from_play(policy)
        return {"": Subject(policy.task, policy.module, packed, action_mask, algorithm.act(packed, action_mask)[0])}


def export_onnx(subject: Subject, path: Path) -> dict[str, Array]:
    """Nothing is written unless the check passes. Returns one example of each input, by name."""
    runtime = import_extra("onnxruntime", "rlx export", "onnx")
    task, module, packed, action_mask, actions = subject
    inputs = _raw_inputs(task.observations, packed, action_mask if _mask_part(task) is None else None)
    model = _convert(subject, inputs)
    with torch.no_grad():
        _, scores = module(torch.from_numpy(packed))

    try:
        session = runtime.InferenceSession(model, providers=["CPUExecutionProvider"])
    except Exception as error:  # Its errors share no class of their own.
        raise UsageError(f"ONNX Runtime cannot run this network, so it was not written: {describe(error)}") from error
    for size in _BATCH_SIZES:
        batches = ({name: array[i : i + size] for name, array in inputs.items()} for i in range(0, len(packed), size))
        found = [np.concatenate(part) for part in zip(*(session.run(None, batch) for batch in batches), strict=True)]
        _check(task, found[0], found[1], actions, scores.numpy())
    with replacing(path) as file:
        file.write(model)
    return {name: array[:1] for name, array in inputs.items()}


def _observations_from_play(policy: Policy) -> tuple[Array, Array | None]:
    episodes: list[Episode] = []
    for episode in play_episodes(policy, 0.3, min(policy.parts.evaluator.limit, CHECKED_OBSERVATIONS)):
        episodes.append(episode)
        if sum(len(played.actions) for played in episodes) >= CHECKED_OBSERVATIONS:
            break
    observations = np.concatenate([episode.observations[:-1] for episode in episodes])[:CHECKED_OBSERVATIONS]
    masks = [episode.action_mask[:-1] for episode in episodes if episode.action_mask is not None]
    return observations, np.concatenate(masks)[:CHECKED_OBSERVATIONS] if masks else None


def _agents_in_play(policy: Policy, algorithm: ActsForAgents) -> Iterator[tuple[str, Subject]]:
    streams, seen = Streams([policy.seed], "recording"), []
    with closing(collector := Collector(policy.task, [policy.seed], RewardRule(), algorithm.gamma, threads=1)):
        collector.open()
        for _ in range(-(-CHECKED_OBSERVATIONS // policy.task.num_envs)):
            seen.append((collector.observation, collector.action_mask))
            collector.step(algorithm.act(*seen[-1], streams)[0])
    rows = np.concatenate([observation for observation, _ in seen])[:CHECKED_OBSERVATIONS]
    masks = [action_mask for _, action_mask in seen if action_mask is not None]
    action_mask = np.concatenate(masks)[:CHECKED_OBSERVATIONS] if masks else None
    joint, _ = algorithm.act(rows, action_mask)
    for number, agent in enumerate(cast(TeamTask, policy.task).layout.agents):
        (view, module), done = algorithm.agent(number, 0), joint[:, agent.done]
        own = action_mask[:, agent.choices] if action_mask is not None and view.has_action_masks else None
        actions = done if view.is_continuous else done[:, 0].astype(np.int64)
        yield agent.name, Subject(view, module.eval(), view.of(rows), own, actions)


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
                output_names=["action", "scores"],
                dynamic_shapes=([{0: batch}] * len(examples),),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise UsageError(f"torch cannot express this network in ONNX: {cause}") from error
    return program.model_proto.SerializeToString()


def _check(task: Task, actions: Array, scores: Array, true_actions: Array, true_scores: Array) -> None:
    """`actions` are set against what the environment would be given for `true_actions`."""
    allowed = _TOLERANCE * max(np.abs(true_scores).max(), 1)
    if task.is_continuous:
        # Rounding may carry an action over the edge to the next whole number, and no further.
        slack = _TOLERANCE * max(np.abs(true_actions).max(), 1)
        low, high = (np.array(task.env_actions(true_actions + shift), float) for shift in (-slack, slack))
        regret = np.maximum(low - actions, actions - high)
    else:
        # Rounding may break a tie the other way, and nothing more.
        rows = np.arange(len(actions))
        regret = np.abs(true_scores[rows, true_actions] - true_scores[rows, actions - task.first_action])
    if not (difference := np.maximum(np.abs(scores - true_scores).max(), regret.max())) <= allowed:
        raise UsageError(
            f"The ONNX model differs from the policy by {difference:.3g}, so it was not written. "
            "Look in the network for randomness, or for Python that depends on tensors' values."
        )
