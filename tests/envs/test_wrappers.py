"""`env.wrappers`, `env.frame_stack`, and `env.id` as a class or a function."""

import shutil
from pathlib import Path

import gymnasium
import numpy as np
import own_envs
import pytest
from gymnasium import spaces
from PIL import Image

import rlx
from rlx.envs.adapters.frame_stack import FrameStack
from rlx.envs.adapters.gym import GymTask
from rlx.envs.adapters.layers import warn_once
from rlx.replay.observations import FrameStore

from helpers import QUICK, QUICK_ON_POLICY, advanced, latest, parts_of, rows, slow_but, train


def own(name):
    return "env=gym", f"env.id=own_envs:{name}"


def task_of(name, **settings):
    return GymTask(**{"id": name, "kwargs": {}, "num_envs": 1, "time_limit": None, "rescale": False} | settings)


def first_step(task, copies=4):
    (simulator := task.simulator(copies, threads=1)).reset(dict.fromkeys(range(copies), 0))
    return simulator.step(np.zeros(copies, int), np.ones(copies, bool)), simulator.observation


@pytest.mark.parametrize(("name", "reward"), [("CartPole-v1", 1), ("Acrobot-v1", -1), ("CliffWalking-v1", -1)])
def test_wrappers_apply_in_order_and_no_shortcut_skips_them(name, reward):
    task = task_of(name, wrappers=[{"_target_": "own_envs:Pay", "plus": 2}, {"_target_": "own_envs.Pay", "times": 10}])
    assert first_step(task)[0].reward.tolist() == [10 * (reward + 2)] * 4
    assert task.model is None
    assert first_step(task_of(name, frame_stack=3))[1].shape == (4, 3 * task.observations.shape[0])


def test_arguments_may_be_tuples_arrays_and_functions():
    entries = [
        "{_target_:gymnasium.wrappers:ReshapeObservation,shape:[3,1]}",
        "{_target_:gymnasium.wrappers:TransformReward,func:{_target_:numpy:cos,_partial_:true}}",
    ]
    task = parts_of(*QUICK, *own("Walk"), f"env.wrappers=[{','.join(entries)}]").evaluator.task
    assert (task.observations.space.shape, first_step(task)[0].reward[0]) == ((3, 1), 1)
    rescale = {"_target_": "gymnasium.wrappers:RescaleAction", "min_action": [0], "max_action": [1]}
    assert task_of("Pendulum-v1", wrappers=[rescale]).action_space.low.tolist() == [0]


def test_a_function_gives_the_run_of_its_registered_id():
    registered = train("env=gym", "env.id=CartPole-v1", "env.kwargs.max_episode_steps=8").path
    assert rows(registered) == rows(train(*own("cartpole"), "env.kwargs.limit=8").path)


@pytest.mark.parametrize(
    ("overrides", "length", "inner_steps"),
    [
        ((), 12, 12),
        (("env.time_limit=20",), 20, 20),
        (("env.wrappers=[own_envs:Twice]",), 6, 12),
        (("env.wrappers=[own_envs:Twice]", "env.time_limit=20"), 10, 20),
        (("env.wrappers=[{_target_:gymnasium.wrappers:TimeLimit,max_episode_steps:5}]",), 5, 5),
    ],
)
def test_a_time_limit_counts_the_steps_at_its_own_place(overrides, length, inner_steps):
    algorithm = parts_of(*QUICK, *own("endless"), *overrides).algorithm
    steps = [algorithm.collector.step(np.zeros(4, int)) for _ in range(length)]
    assert [step.ended[0] for step in steps] == [False] * (length - 1) + [True]
    assert (steps[-1].terminal[0], steps[-1].next_observation[0, 0]) == (False, inner_steps)


def test_a_wrapper_sees_the_registered_time_limit():
    task = task_of("MountainCar-v0", wrappers=["gymnasium.wrappers:TimeAwareObservation"])
    assert task.observations.space.high[-1] == task.time_limit == 200


def test_a_class_is_not_mistaken_for_a_registered_namesake():
    assert task_of("own_envs:CartPole").observations.shape == task_of("own_envs.Walk").observations.shape == (3,)


def test_a_stack_has_the_latest_frames_of_this_episode():
    env = FrameStack(own_envs.MaskedByObservation(), 3)
    for _ in range(2):
        assert env.reset(seed=0)[0]["seen"][:, 0].tolist() == [0, 0, 0]
        assert env.step(1)[0]["seen"][:, 0].tolist() == [0, 0, 1]
        observation = env.step(0)[0]
        assert (observation["seen"][:, 0].tolist(), observation["action_mask"].tolist()) == ([0, 1, 2], [1, 1, 0])


def test_a_stack_keeps_each_parts_kind():
    env = own_envs.Walk()
    env.observation_space = spaces.Dict(
        cell=spaces.Discrete(3, start=1),
        pair=spaces.Tuple([spaces.MultiDiscrete([2, 5]), spaces.MultiBinary(2)]),
        table=spaces.Box(0, 1, (6, 6)),
        image=spaces.Box(0, 255, (8, 8, 3), np.uint8),
    )
    env.reset = lambda **_: (env.observation_space.sample(), {})
    space = (stacked := FrameStack(env, 4)).observation_space
    assert stacked.reset()[0] in space
    assert (space["cell"], space["pair"][0].nvec.tolist()) == (
        spaces.MultiDiscrete([3] * 4, start=[1] * 4),
        [[2, 5]] * 4,
    )
    assert (space["table"].shape, space["image"].shape) == ((4, 36), (4, 8, 8, 3))


def test_replay_keeps_each_grey_frame_once_and_rebuilds_the_stacks():
    algorithm = parts_of(*QUICK, *own("Walk"), "env.wrappers=[own_envs:Grey]", "env.frame_stack=3").algorithm
    steps, add = [], algorithm.replay.add
    algorithm.replay.add = lambda step: (steps.append(step), add(step))
    store = next(part for part in vars(advanced(algorithm, 40).replay).values() if isinstance(part, FrameStore))
    assert np.array_equal(store.before(np.arange(40)), np.concatenate([step.observation for step in steps]))
    assert np.array_equal(store.after(np.arange(40)), np.concatenate([step.next_observation for step in steps]))


@pytest.mark.parametrize("setting", ["env.frame_stack=2", "env.wrappers=[gymnasium.wrappers:FlattenObservation]"])
def test_a_mask_in_the_observation_is_still_obeyed(setting):
    assert latest(*QUICK, *own("MaskedByObservation"), setting, "steps=160")["train/return"] > 0


@pytest.mark.parametrize(
    ("name", "wrapper", "words"),
    [("Walk", "Tiring", "keeps something from one episode"), ("Demanding", "Mirrored", "not its action mask")],
)
def test_what_may_be_wrong_is_not_passed_in_silence(name, wrapper, words, caplog):
    warn_once.cache_clear()
    task_of(f"own_envs:{name}", wrappers=["own_envs:Pay"]).simulator(1, threads=1)
    assert not caplog.records
    task_of(f"own_envs:{name}", wrappers=[f"own_envs:{wrapper}"]).simulator(1, threads=1)
    assert words in caplog.text


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        (["env.wrappers=[nowhere:Thing]"], "cannot be imported"),
        (["env.wrappers=[own_envs:Twise]"], "Did you mean Twice?"),
        (["env.wrappers=[ClipReward]"], "Did you mean gymnasium.wrappers:ClipReward?"),
        (["env.wrappers=[own_envs]"], "neither a class nor a function"),
        (["env.wrappers=[{times:2}]"], "no _target_"),
        (["env.wrappers=[gymnasium.wrappers:TimeLimit]"], "Give its arguments as"),
        (["env.wrappers=[gymnasium.wrappers:GrayscaleObservation]"], "GrayscaleObservation in env.wrappers failed"),
        (["env.wrappers=[builtins:id]"], "must return an Env"),
        (["env.wrappers=own_envs:Broken"], "Mend the wrapper Broken"),
        (["env.wrappers=[gymnasium.wrappers:NormalizeObservation]"], "algo.normalise_observations"),
        (["env.wrappers=[gymnasium.wrappers:NormalizeReward]"], "reward.scale"),
        (["env.frame_stack=0"], "env.frame_stack=0 is not allowed"),
        (["env.workers=0"], "env.workers=0 is not allowed"),
        (["env=connect_four", "env.frame_stack=2"], "It belongs to env=gym"),
        (own("nothing"), "made a NoneType"),
        pytest.param(own("Wolk"), "Did you mean Walk?", marks=pytest.mark.slow),
        (own("Unreliable"), "cannot start: TypeError"),
        (["env=gym", "env.id=minigrid:MiniGrid-Empty-5x5-v0"], "observation.mission"),
    ],
)
def test_bad_input_gets_one_line(overrides, words, cli):
    status, output = cli("train", *QUICK, *overrides, "run_dir=run")
    assert (status, output.count("\n"), words in output, Path("run").exists()) == (2, 1, True, False), output


OTHERS = {
    "MiniGrid-Empty-5x5-v0": ["env.wrappers=[minigrid.wrappers:ImgObsWrapper]"],
    "MinAtar/Breakout-v1": [],
    "highway-fast-v0": ["steps=32", "eval.every=0"],
}


@pytest.mark.parametrize("name", slow_but([], list(OTHERS)))
def test_other_packages_need_no_glue(name):
    pytest.importorskip({"Mini": "minigrid", "MinA": "minatar", "high": "highway_env"}[name[:4]])
    assert train("algo=ppo", "env=gym", f"env.id={name}", *OTHERS[name], base=QUICK_ON_POLICY).is_over


@pytest.mark.slow
def test_every_command_works_from_another_directory(cli, tmp_path, monkeypatch):
    import minari

    shutil.copy(own_envs.__file__, "copied_envs.py")
    settings = ("env=gym", "env.id=copied_envs:endless", "env.wrappers=[copied_envs:Twice]", "env.frame_stack=2")
    run = train(*settings, "env.workers=2", "steps=320").path.absolute()
    (elsewhere := tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(elsewhere)
    for command, *more in (["resume", "steps=640"], ["eval"], ["export"], ["record", "--out", "set"]):
        status, output = cli(command, run, *more)
        assert status == 0, output
    assert np.asarray(Image.open(next(run.glob("seed_0/*.gif"))).convert("L")).shape == (8, 8)
    assert rlx.load_policy(run)(np.zeros((2, 3))) in range(3)
    recovered = gymnasium.make((dataset := minari.MinariDataset("set/data")).env_spec)
    assert recovered.observation_space == dataset.observation_space
    assert recovered.reset(seed=0)[0].shape == dataset[0].observations.shape[1:] == (2, 3)
