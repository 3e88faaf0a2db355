"""CartPole's workloads in the peers that do not have Stable-Baselines3's interface."""

import time

EPSILON = 0.05
TARGET_EVERY = 1_024
LEARNING_RATE = 1e-4
CAPACITY = 50_000


def time_tianshou(work, setting) -> float:
    """Its collector and its update in a bare loop, with no trainer and no clipping."""
    import gymnasium
    import torch
    from tianshou.algorithm import DQN
    from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
    from tianshou.algorithm.optim import AdamOptimizerFactory
    from tianshou.data import Collector, VectorReplayBuffer
    from tianshou.env import DummyVectorEnv
    from tianshou.utils.net.common import Net
    from tianshou.utils.torch_utils import policy_within_training_step

    torch.set_num_threads(setting.threads)
    envs = DummyVectorEnv([lambda: gymnasium.make("CartPole-v1")] * setting.envs)
    network = Net(state_shape=4, action_shape=2, hidden_sizes=work.hidden)
    policy = DiscreteQLearningPolicy(model=network, action_space=envs.action_space[0], eps_training=EPSILON)
    algorithm = DQN(
        policy=policy,
        optim=AdamOptimizerFactory(lr=LEARNING_RATE),
        target_update_freq=TARGET_EVERY * work.updates // work.train_every,
        is_double=False,
        huber_loss_delta=1.0,
    )
    collector = Collector(algorithm, envs, VectorReplayBuffer(CAPACITY, setting.envs), exploration_noise=True)
    collector.reset()
    round_steps = max(work.train_every, setting.envs)
    with policy_within_training_step(policy):
        collector.collect(n_step=work.filling)
        for steps in (work.warm_up - work.filling, work.timed):
            start = time.perf_counter()
            for _ in range(steps // round_steps):
                collector.collect(n_step=round_steps)
                for _ in range(work.updates * round_steps // work.train_every):
                    algorithm.update(collector.buffer, work.batch_size)
    return work.timed / (time.perf_counter() - start)


def time_rejax_dqn(work, setting) -> float:
    from rejax import DQN

    algorithm = DQN.create(
        env="CartPole-v1",
        agent_kwargs={"activation": "relu"},
        num_envs=setting.envs,
        num_epochs=work.updates * setting.envs // work.train_every,
        buffer_size=CAPACITY,
        fill_buffer=work.filling,
        batch_size=work.batch_size,
        learning_rate=LEARNING_RATE,
        max_grad_norm=10.0,
        target_update_freq=TARGET_EVERY,
        eps_start=EPSILON,
        eps_end=EPSILON,
        ddqn=False,
    )
    algorithm = algorithm.replace(agent=algorithm.agent.clone(hidden_layer_sizes=tuple(work.hidden)))
    return _time_rejax(algorithm, work, setting, setting.envs)


def time_rejax_ppo(work, setting) -> float:
    from rejax import PPO

    algorithm = PPO.create(
        env="CartPole-v1",
        agent_kwargs={"activation": "tanh"},
        num_envs=setting.envs,
        num_steps=work.rollout // setting.envs,
        num_epochs=work.epochs,
        num_minibatches=work.rollout // work.batch_size,
        learning_rate=LEARNING_RATE,
        max_grad_norm=0.5,
    )
    return _time_rejax(algorithm, work, setting, work.rollout)


def _time_rejax(algorithm, work, setting, round_steps: int) -> float:
    """Its own training step, on gymnax's CartPole, compiled as one loop and mapped over the seeds."""
    import jax

    def advance(state, rounds):
        return jax.lax.fori_loop(0, rounds, lambda _, state: algorithm.train_iteration(state), state)

    if setting.seeds > 1:
        state = jax.vmap(algorithm.init_state)(jax.random.split(jax.random.PRNGKey(0), setting.seeds))
        advance = jax.vmap(advance, in_axes=(0, None))
    else:
        state = algorithm.init_state(jax.random.PRNGKey(0))
    compiled = jax.jit(advance)
    # The first call can change the state's types, so the second is not timed either.
    for steps in (work.warm_up // 2, work.warm_up // 2, work.timed):
        start = time.perf_counter()
        state = jax.block_until_ready(compiled(state, steps // round_steps))
    return setting.seeds * work.timed / (time.perf_counter() - start)
