import gymnasium
import numpy as np
import pytest

from rlx.envs.adapters.atari import rom_name
from rlx.envs.builtin.classic import BATCHED
from rlx.run.build import build

from helpers import advanced, config_of, parts_of

SMALL = ("env.num_envs=1", "network.hidden=[8]")
ONE = np.ones(1, bool)


def atari(*overrides, evaluation=False):
    simulator = parts_of(*SMALL, *overrides).evaluator.task.simulator(1, threads=1, evaluation=evaluation)
    simulator.reset({0: 1})
    return simulator


@pytest.mark.parametrize("name", BATCHED)
def test_batched_physics_gives_the_plain_environments_episodes(name):
    simulator, plain = BATCHED[name](3), [gymnasium.make(name, max_episode_steps=-1) for _ in range(3)]
    ended, terminations = [True] * 3, 0
    for time in range(300):
        seeds = {copy: 3 * time + copy for copy in range(3) if ended[copy]}
        simulator.reset(seeds)
        for copy, seed in seeds.items():
            assert np.array_equal(plain[copy].reset(seed=seed)[0], simulator.observation[copy])
        # Pushing with the swing reaches the speed limits and the goals.
        speed = simulator.observation[:, -1]
        actions = {"Pendulum-v1": 3 * np.sign(speed[:, None]), "Acrobot-v1": 2 * (speed > 0)}.get(name, 1 * (speed < 0))
        outcome = simulator.step(actions, np.ones(3, bool))
        observations, rewards, ended, *_ = zip(*(e.step(a) for e, a in zip(plain, actions, strict=True)), strict=True)
        np.testing.assert_allclose(simulator.observation, observations, atol=1e-6)
        np.testing.assert_allclose(outcome.reward, rewards, atol=1e-6)
        assert outcome.terminated.tolist() == list(ended)
        terminations += sum(ended)
    assert terminations or name == "Pendulum-v1"


def test_one_step_advances_the_emulator_four_frames():
    simulator = atari("env=pong")
    frames = []
    for _ in range(3):
        simulator.step(np.zeros(1, int), ONE)
        frames.append(simulator._emulator.step(np.zeros(1, int))[4]["episode_frame_number"][0])
    assert np.diff(frames).tolist() == [8, 8]  # Four for each of the two calls.


@pytest.mark.parametrize(("resize", "limit"), [("stretch", 27_000), ("crop", 30)])
def test_replay_rebuilds_the_emulators_own_stacks(resize, limit):
    algorithm = parts_of(
        *SMALL, "env=breakout", "env.num_envs=2", f"env.time_limit={limit}", f"env.resize={resize}"
    ).algorithm
    step, steps = algorithm.collector.step, []
    algorithm.collector.step = lambda actions: steps.append(step(actions)) or steps[-1]
    batch = advanced(algorithm, 800).replay.read(np.arange(800)[None])
    assert algorithm.collector.episodes[0] >= 2
    assert batch.observation.shape == (1, 800, 4, 84, 84)
    assert np.array_equal(batch.observation[0], np.concatenate([step.observation for step in steps]))
    assert np.array_equal(batch.next_observation[0], np.concatenate([step.next_observation for step in steps]))


def test_cropping_drops_pongs_score_and_keeps_its_field():
    stretched, cropped = (atari("env=pong", f"env.resize={resize}") for resize in ("stretch", "crop"))
    for simulator in (stretched, cropped):
        for _ in range(30):
            simulator.step(np.zeros(1, int), ONE)
    assert len(np.unique(stretched.observation[0, -1, 1:7])) > 2
    assert len(np.unique(cropped.observation[0, -1, 1:7, 15:70])) == 1
    assert len(np.unique(cropped.observation[0, -1, 8:80])) > 2


def test_a_game_is_logged_whole_and_unclipped_while_lives_end_the_learned_return():
    overrides = (*SMALL, "env=atari", "env.game=space_invaders", "env.life_loss_terminal=true")
    algorithm = parts_of(*overrides).algorithm
    simulator, raw = algorithm.collector._simulator, []
    step = simulator.step
    simulator.step = lambda *arguments: raw.append(step(*arguments)) or raw[-1]
    while not algorithm.collector.episodes[0]:
        algorithm.iterate(10**6)

    batch, report = algorithm.replay.read(np.arange(algorithm.steps)[None]), algorithm.report()
    score = sum(outcome.reward[0] for outcome in raw)
    assert (report["train/return"], report["train/episode_length"]) == (score, algorithm.steps)
    assert score >= 5 * batch.reward.sum() > 0
    assert (batch.discount == 0).sum() == 3


def test_a_policy_that_never_fires_still_finishes_breakout():
    evaluator = parts_of(*SMALL, "env=breakout", "eval.episodes=1", "eval.epsilon=0", "eval.max_steps=3000").evaluator
    evaluation = evaluator(lambda observation, action_mask: (np.zeros(1, int), np.zeros(1)), [0], 1)
    assert not evaluation.capped.any()
    assert evaluation.lengths.max() < 1500


def test_seeds_and_copies_do_not_share_emulator_streams():
    journal = parts_of(*SMALL, "env=pong", "env.num_envs=2", "seeds=2").algorithm.collector._journal
    assert np.diff(np.sort(journal._seeds)).min() > 100


def test_the_full_action_set_has_18_actions():
    assert parts_of(*SMALL, "env=pong", "env.full_action_space=true").evaluator.task.actions == 18


@pytest.mark.slow
def test_sticky_actions_are_off_unless_asked_for():
    def screens(*overrides):
        simulator = atari("env=pong", *overrides)
        for time in range(40):
            simulator.step(np.array([2 + time % 2]), ONE)
        return simulator.observation

    assert np.array_equal(screens(), screens("env.sticky_actions=0"))
    assert not np.array_equal(screens(), screens("env.sticky_actions=0.25"))


@pytest.mark.parametrize("name", ["SpaceInvaders", "space-invaders", "ALE/SpaceInvaders-v5"])
def test_a_game_may_be_spelt_in_any_usual_way(name):
    assert rom_name(name) == "space_invaders"


@pytest.mark.parametrize(
    ("overrides", "sticky"),
    [
        ("env.game=pong", 0),
        ("env.game=ALE/Pong-v5", 0.25),
        ("env.game=PongNoFrameskip-v4", 0),
        ("env.game=PongNoFrameskip-v0", 0.25),
        ("env.game=ALE/Pong-v5 env.sticky_actions=0.1", 0.1),
    ],
)
def test_an_id_means_what_gymnasium_means_by_it(overrides, sticky):
    parts = build(config_of(*SMALL, "env=atari", "network=mlp", *overrides.split()))
    assert parts.evaluator.task.sticky_actions == parts.config.env["sticky_actions"] == sticky
